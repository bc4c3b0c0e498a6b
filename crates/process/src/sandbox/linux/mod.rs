//! Enforcement on Linux: Landlock for files, seccomp for sockets and for what Landlock does not see, and
//! namespaces on top where the host allows them. A supervisor judges the connections that none of these can.

mod files;
mod namespaces;
mod overmounts;
mod private_tmp;
mod supervisor;
mod sys;
mod syscalls;
#[cfg(test)]
mod tests;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
    sync::Arc,
};

use rustix::{
    process::{Resource, Rlimit, getrlimit, setrlimit},
    thread::{CapabilitySet, capabilities, set_capabilities},
};

use self::{
    files::FileRules,
    namespaces::Namespaces,
    supervisor::{Policy, Supervisor},
    syscalls::ABI_UNIX_SOCKETS,
};
use super::{Bounds, Enforcement, Features, Firewall, Listeners, SandboxError, Scratch};
use crate::registry::random;

/// Root in a container often works in another user's checkout, and may serve on a low port.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Where the proxy listens, on any free port.
const PROXY: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

pub(super) struct Enforcer {
    files: FileRules,
    confinement: Arc<Confinement>,
    enforcement: Enforcement,
}

/// What a new process needs to confine itself.
struct Confinement {
    namespaces: Option<Namespaces>,
    supervisor: Option<Supervisor>,
    filter: seccompiler::BpfProgram,
    /// The hard limit on file locks, which Linux does not use and the filter fixes. It is above the guard's soft limit.
    mark: u64,
}

impl Enforcer {
    /// With a firewall, also opens the sockets that lead out, unless commands can have no sockets here.
    pub(super) fn new(
        bounds: &Bounds,
        scratch: &Scratch,
        features: Features,
        firewall: Option<&Arc<Firewall>>,
    ) -> Result<(Self, Option<Listeners>), SandboxError> {
        let unsupported = |part: &str, error: io::Error| SandboxError::Unsupported(format!("{part}: {error}"));
        let abi = sys::landlock_abi().map_err(|error| unsupported("Landlock", error))?.min(features.newest_abi);
        let mark = random() >> 2 | 1 << 62;
        let services = firewall.map(|firewall| firewall.rules.local_services()).unwrap_or_default();
        let addresses: Vec<_> = firewall.map(|_| PROXY).into_iter().chain(services.iter().copied()).collect();
        let made = features.namespaces.then(|| Namespaces::new(bounds, scratch, &addresses));
        let made = made.and_then(|made| made.inspect_err(|error| tracing::debug!(%error, "no namespaces")).ok());
        let (namespaces, inside) = made.unzip();
        let has_own_network = namespaces.is_some() && !bounds.network;
        let listeners = firewall.map(|_| open_listeners(inside, &services)).transpose();
        let listeners = listeners.map_err(|error| unsupported("the proxy's socket", error))?;

        let is_on_host_loopback = !bounds.network && !has_own_network;
        let supervisor = (is_on_host_loopback || abi < ABI_UNIX_SOCKETS).then(|| {
            let proxy = listeners.as_ref().and_then(|listeners| listeners.proxy.local_addr().ok());
            Supervisor::start(Policy {
                loopback_only: is_on_host_loopback,
                has_own_network,
                writable: namespaces.is_none().then(|| bounds.writable.clone()),
                open: services.iter().copied().chain(proxy).collect(),
                firewall: firewall.cloned().unwrap_or_default(),
                mark,
            })
        });
        let supervisor = supervisor.and_then(|started| {
            let started = started.inspect_err(|error| tracing::debug!(%error, "no supervisor")).ok();
            started.filter(|_| abi >= supervisor::OLDEST_ABI)
        });
        let enforcement = Enforcement {
            landlock_abi: abi,
            namespaces: namespaces.is_some(),
            supervised: supervisor.is_some(),
            localhost: !is_on_host_loopback || supervisor.is_some(),
            unix_sockets: abi >= ABI_UNIX_SOCKETS || supervisor.is_some(),
            private_tmp: namespaces.as_ref().is_some_and(|namespaces| namespaces.private_tmp().is_some()),
        };
        if !enforcement.localhost && firewall.is_some_and(|firewall| !firewall.rules.allowed.is_empty()) {
            let needs = "allowed hosts need namespaces, or Linux 5.19 and no other seccomp supervisor";
            return Err(SandboxError::Unsupported(needs.to_owned()));
        }

        let filter = syscalls::filter(enforcement).map_err(|error| unsupported("seccomp", io::Error::other(error)))?;
        let confinement = Arc::new(Confinement { namespaces, supervisor, filter, mark });
        let enforcer = Self { files: FileRules::new(bounds, abi)?, confinement, enforcement };
        let (_, ruleset) = enforcer.ruleset(bounds).map_err(|error| unsupported("Landlock", error))?;
        // Not this process's own working folder, which may be gone.
        let enter =
            || rustix::process::chdir(c"/").map_err(Into::into).and_then(|()| enforcer.confinement.enter(&ruleset));
        #[allow(unsafe_code)]
        // SAFETY: `enter` only makes system calls.
        let trial = unsafe { sys::in_child(enter) };
        trial.map_err(|error| unsupported("a trial process", error))?;
        Ok((enforcer, listeners.filter(|_| enforcement.localhost)))
    }

    pub(super) fn enforcement(&self) -> Enforcement {
        self.enforcement
    }

    pub(super) fn mark(&self) -> u64 {
        self.confinement.mark
    }

    #[allow(unsafe_code)]
    pub(super) fn confine(&self, bounds: &Bounds, process: &mut Command) -> io::Result<u64> {
        let (confinement, (version, ruleset)) = (self.confinement.clone(), self.ruleset(bounds)?);
        // SAFETY: between fork and exec the closure only makes system calls; it neither allocates nor takes a lock.
        unsafe { process.pre_exec(move || confinement.enter(&ruleset)) };
        Ok(version)
    }

    pub(super) fn is_current(&self, version: u64) -> bool {
        self.files.is_current(version)
    }

    fn ruleset(&self, bounds: &Bounds) -> io::Result<(u64, Arc<OwnedFd>)> {
        self.files.ruleset(bounds, self.confinement.namespaces.as_ref())
    }
}

/// `inside` are the sockets in a private network: the proxy's, then one for each service whose address exists there.
fn open_listeners(inside: Option<Vec<TcpListener>>, services: &[SocketAddr]) -> io::Result<Listeners> {
    let mut inside = inside.into_iter().flatten();
    let proxy = inside.next().map_or_else(|| TcpListener::bind(PROXY), Ok)?;
    let relay = |listener: TcpListener| {
        let own = listener.local_addr()?;
        // A client that finds `::1` open does not go on to `127.0.0.1`, where the server may be.
        let others = services.iter().copied().filter(|other| other.port() == own.port() && *other != own);
        Ok((listener, [own].into_iter().chain(others).collect()))
    };
    Ok(Listeners { proxy, relays: inside.map(relay).collect::<io::Result<_>>()? })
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
        if let Some(supervisor) = &self.supervisor {
            supervisor.attach()?;
        }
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
