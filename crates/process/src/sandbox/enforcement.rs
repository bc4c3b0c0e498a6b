//! What a sandbox can do on this host.

use std::fmt;

/// The most of the kernel that a sandbox may use.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) struct Features {
    pub(super) namespaces: bool,
    pub(super) newest_abi: i32,
}

/// What a sandbox enforces and offers on this host. `Display` says it in a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enforcement {
    /// The version of Landlock in use.
    pub landlock_abi: i32,
    /// Whether commands have private namespaces.
    pub namespaces: bool,
    /// Whether this process judges and makes the commands' connections.
    pub supervised: bool,
    /// Whether commands can listen on localhost and connect to each other.
    pub localhost: bool,
    /// Whether commands can use Unix sockets in the writable folders.
    pub unix_sockets: bool,
    /// Whether commands can write in `/tmp` without changing the host's.
    pub private_tmp: bool,
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (abi, namespaces) = (self.landlock_abi, if self.namespaces { "private" } else { "no" });
        write!(f, "Landlock ABI {abi}, seccomp, {namespaces} namespaces")?;
        f.write_str(if self.supervised { ", supervised sockets" } else { "" })?;
        let offers = [
            ("localhost", self.localhost),
            ("Unix sockets", self.unix_sockets),
            ("a private /tmp", self.private_tmp),
            ("a private /dev/shm", self.namespaces),
            ("terminals", self.namespaces),
        ];
        for (verb, wanted) in [("have", true), ("lack", false)] {
            let names: Vec<_> = offers.iter().filter(|(_, has)| *has == wanted).map(|(name, _)| *name).collect();
            if !names.is_empty() {
                write!(f, "; commands {verb} {}", names.join(", "))?;
            }
        }
        Ok(())
    }
}
