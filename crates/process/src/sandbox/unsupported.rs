//! Systems other than Linux refuse a sandbox.

use std::{io, path::Path, process::Command};

use super::{Bounds, SandboxError};

pub(super) enum Enforcer {}

impl Enforcer {
    pub(super) fn new(_: &Bounds, _shared_memory: Option<&Path>, _newest_abi: i32) -> Result<Self, SandboxError> {
        Err(SandboxError::Unsupported(format!("this is {}", std::env::consts::OS)))
    }

    pub(super) fn has_namespaces(&self) -> bool {
        match *self {}
    }

    pub(super) fn mark(&self) -> u64 {
        match *self {}
    }

    pub(super) fn confine(&self, _: &Bounds, _: &mut Command) -> io::Result<()> {
        match *self {}
    }
}
