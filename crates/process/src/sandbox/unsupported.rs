//! Systems other than Linux refuse a sandbox.

use std::{io, process::Command, sync::Arc};

use super::{Bounds, Enforcement, Features, Firewall, Listeners, SandboxError, Scratch};

pub(super) enum Enforcer {}

impl Enforcer {
    pub(super) fn new(
        _: &Bounds,
        _: &Scratch,
        _: Features,
        _: Option<&Arc<Firewall>>,
    ) -> Result<(Self, Option<Listeners>), SandboxError> {
        Err(SandboxError::Unsupported(format!("this is {}", std::env::consts::OS)))
    }

    pub(super) fn enforcement(&self) -> Enforcement {
        match *self {}
    }

    pub(super) fn mark(&self) -> u64 {
        match *self {}
    }

    pub(super) fn confine(&self, _: &Bounds, _: &mut Command) -> io::Result<u64> {
        match *self {}
    }

    pub(super) fn is_current(&self, _version: u64) -> bool {
        match *self {}
    }
}
