//! Enforcement on Linux: Landlock for files, seccomp for sockets and for what Landlock does not see, and
//! namespaces on top where the host allows them.

mod files;
mod namespaces;
mod overmounts;
mod sys;
mod syscalls;
#[cfg(test)]
mod tests;

use std::{
    io,
    os::{fd::OwnedFd, unix::process::CommandExt},
    path::Path,
    process::Command,
    sync::Arc,
};

use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CapabilitySet, capabilities, set_capabilities},
};

use self::{files::FileRules, namespaces::Namespaces};
use super::{Bounds, SandboxError};
use crate::registry::random;

/// Root in a container often works in another user's checkout, and may serve on a low port.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::NET_BIND_SERVICE);

pub(super) struct Enforcer {
    files: FileRules,
    confinement: Arc<Confinement>,
}

/// What a new process needs to confine itself.
struct Confinement {
    namespaces: Option<Namespaces>,
    filter: seccompiler::BpfProgram,
    /// The hard limit on file locks, which Linux does not use and the filter fixes. It is above the guard's soft limit.
    mark: u64,
}

impl Enforcer {
    /// Tries for namespaces if there is a scratch folder for them, whose `shm` becomes their `/dev/shm`.
    pub(super) fn new(bounds: &Bounds, scratch: Option<&Path>, newest_abi: i32) -> Result<Self, SandboxError> {
        let unsupported = |part: &str, error: io::Error| SandboxError::Unsupported(format!("{part}: {error}"));
        let abi = sys::landlock_abi().map_err(|error| unsupported("Landlock", error))?.min(newest_abi);
        let files = FileRules::new(bounds, abi)?;
        let namespaces = scratch.and_then(|folder| {
            Namespaces::new(bounds, folder).inspect_err(|error| tracing::debug!(%error, "no namespaces")).ok()
        });
        let filter = syscalls::filter(abi, bounds.network, namespaces.is_some())
            .map_err(|error| unsupported("seccomp", io::Error::other(error)))?;
        let enforcer =
            Self { files, confinement: Arc::new(Confinement { namespaces, filter, mark: random() >> 2 | 1 << 62 }) };

        let ruleset = enforcer.ruleset(bounds).map_err(|error| unsupported("Landlock", error))?;
        // Not this process's own working folder, which may be gone.
        let enter =
            || rustix::process::chdir(c"/").map_err(Into::into).and_then(|()| enforcer.confinement.enter(&ruleset));
        #[allow(unsafe_code)]
        // SAFETY: `enter` only makes system calls.
        let trial = unsafe { sys::in_child(enter) };
        trial.map_err(|error| unsupported("a trial process", error))?;
        Ok(enforcer)
    }

    pub(super) fn has_namespaces(&self) -> bool {
        self.confinement.namespaces.is_some()
    }

    pub(super) fn mark(&self) -> u64 {
        self.confinement.mark
    }

    #[allow(unsafe_code)]
    pub(super) fn confine(&self, bounds: &Bounds, process: &mut Command) -> io::Result<()> {
        let (confinement, ruleset) = (self.confinement.clone(), self.ruleset(bounds)?);
        // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor takes a lock.
        unsafe { process.pre_exec(move || confinement.enter(&ruleset)) };
        Ok(())
    }

    fn ruleset(&self, bounds: &Bounds) -> io::Result<OwnedFd> {
        self.files.ruleset(bounds, self.confinement.namespaces.as_ref().map(Namespaces::terminals))
    }
}

impl Confinement {
    fn enter(&self, ruleset: &OwnedFd) -> io::Result<()> {
        if let Some(namespaces) = &self.namespaces {
            sys::keeping_cwd(|| namespaces.enter())?;
        }
        sys::close_extra_descriptors_on_exec()?;
        let soft = getrlimit(Resource::Locks).current.map_or(self.mark, |soft| soft.min(self.mark));
        // This is refused inside another sandbox, whose mark then stays.
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(soft), maximum: Some(self.mark) });
        // The filter comes first because installing it forbids new privileges, which Landlock requires
        // and which keeps root from regaining its capabilities at exec.
        seccompiler::apply_filter(&self.filter).map_err(|_| io::Error::last_os_error())?;
        let mut sets = capabilities(None)?;
        sets.effective &= KEPT_CAPABILITIES;
        sets.permitted &= KEPT_CAPABILITIES;
        sets.inheritable = CapabilitySet::empty();
        set_capabilities(None, sets)?;
        sys::landlock_restrict(ruleset)
    }
}
