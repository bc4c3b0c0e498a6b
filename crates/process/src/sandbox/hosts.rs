//! Which hosts commands may reach, and which they were refused.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use parking_lot::Mutex;

use super::SandboxError;

/// The longest name in the DNS.
const MAX_NAME: usize = 253;
/// How many refused hosts are remembered.
const MAX_REFUSALS: usize = 100;
/// The clouds' metadata services that lie in ranges for private networks.
const METADATA: [IpAddr; 3] = [
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
];

/// `HOST[:PORT]`. The host is a name, `*.example.com` for all names below one, `*`, or an address. Without a port it
/// matches every port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    host: Host,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Host {
    Name(String),
    /// What follows the `*`.
    Suffix(String),
    Address(IpAddr),
}

impl Host {
    fn parse(text: &str) -> Option<Self> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(address) = bare.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        (name.len() <= MAX_NAME && name.split('.').all(is_label)).then_some(Self::Name(name))
    }

    fn addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::Name(name) if name == "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Self::Address(address) => vec![*address],
            Self::Name(_) | Self::Suffix(_) => Vec::new(),
        }
    }
}

impl HostPattern {
    /// Parses a pattern that is to be allowed. The host's loopback must come with a port.
    pub fn to_allow(text: &str) -> Result<Self, SandboxError> {
        let pattern: Self = text.parse()?;
        if pattern.is_all_of_localhost() { Err(SandboxError::NoPort(pattern)) } else { Ok(pattern) }
    }

    /// Whether this is `localhost` or a loopback address, with no port. Such a pattern cannot be allowed.
    pub(super) fn is_all_of_localhost(&self) -> bool {
        self.port.is_none() && self.host.addresses().iter().any(IpAddr::is_loopback)
    }

    fn matches(&self, host: &Host, port: u16) -> bool {
        let is_host = match (&self.host, host) {
            (Host::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Host::Suffix(suffix), _) => suffix.is_empty(),
            (own, Host::Address(address)) => own.addresses().contains(address),
            (own, _) => own == host,
        };
        is_host && self.port.is_none_or(|own| own == port)
    }

    fn is_wildcard(&self) -> bool {
        matches!(self.host, Host::Suffix(_))
    }
}

impl FromStr for HostPattern {
    type Err = SandboxError;

    fn from_str(text: &str) -> Result<Self, SandboxError> {
        let parse = || {
            let (host, port) = match text.rsplit_once(':') {
                Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                    (host, Some(port.parse().ok().filter(|port| *port != 0)?))
                }
                _ => (text, None),
            };
            let host = match host.strip_prefix("*.").map(Host::parse) {
                Some(Some(Host::Name(name))) => Host::Suffix(format!(".{name}")),
                Some(_) => return None,
                None if host == "*" => Host::Suffix(String::new()),
                None => Host::parse(host)?,
            };
            Some(Self { host, port })
        };
        parse().ok_or_else(|| SandboxError::BadHost(format!("{text:.300}")))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Name(name) => f.write_str(name),
            Host::Suffix(suffix) => write!(f, "*{suffix}"),
            Host::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// The hosts that commands may reach. A denied pattern wins.
#[derive(Clone, Debug, Default)]
pub struct HostRules {
    pub(super) allowed: Vec<HostPattern>,
    denied: Vec<HostPattern>,
}

impl HostRules {
    /// Rules that allow these hosts and no other.
    pub fn new(allowed: Vec<HostPattern>, denied: Vec<HostPattern>) -> Self {
        Self { allowed, denied }
    }

    /// Whether this name or address may be looked up and connected to.
    pub fn allows(&self, host: &str, port: u16) -> bool {
        let is_allowed = |host: &Host| self.allowed.iter().any(|pattern| pattern.matches(host, port));
        Host::parse(host).is_some_and(|host| is_allowed(&host) && !self.denies(&host, port))
    }

    /// Whether the allowed `host` may be connected to at this address. One that is not public must be named: by
    /// itself, or in a private network also by the host's full name. No name opens loopback or a metadata service.
    pub fn allows_address(&self, host: &str, address: SocketAddr, is_public: bool) -> bool {
        let (ip, port) = (address.ip().to_canonical(), address.port());
        let is_named = |host: &Host| self.allowed.iter().any(|rule| !rule.is_wildcard() && rule.matches(host, port));
        let by_name = || is_in_private_network(ip) && Host::parse(host).is_some_and(|host| is_named(&host));
        !self.denies(&Host::Address(ip), port) && (is_public || is_named(&Host::Address(ip)) || by_name())
    }

    fn denies(&self, host: &Host, port: u16) -> bool {
        self.denied.iter().any(|pattern| pattern.matches(host, port))
    }

    /// The allowed servers on the host's loopback, which commands reach without the proxy.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(super) fn local_services(&self) -> Vec<SocketAddr> {
        let mut services = Vec::new();
        for HostPattern { host, port } in &self.allowed {
            let Some(port) = *port else { continue };
            let is_open = |ip: &IpAddr| ip.is_loopback() && !self.denies(&Host::Address(*ip), port);
            services.extend(host.addresses().into_iter().filter(is_open).map(|ip| SocketAddr::new(ip, port)));
        }
        services.sort();
        services.dedup();
        services
    }
}

fn is_in_private_network(address: IpAddr) -> bool {
    let is_private = match address {
        // The second range is the carriers' shared one, which VPNs and clusters use.
        IpAddr::V4(address) => address.is_private() || matches!(address.octets(), [100, 64..128, ..]),
        IpAddr::V6(address) => address.is_unique_local(),
    };
    is_private && !METADATA.contains(&address)
}

/// A host that a command tried to reach and may not.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The host and port, as a pattern that would allow them.
    pub host: HostPattern,
    /// Whether a denied pattern matches, so that allowing the host would not help.
    pub is_denied: bool,
    /// The number of the last attempt among all that this sandbox refused, from 1.
    pub number: u64,
}

/// The rules of one sandbox, with what they have refused.
#[derive(Debug, Default)]
pub(super) struct Firewall {
    pub(super) rules: HostRules,
    /// In the order of their last attempts.
    refusals: Mutex<Vec<Refusal>>,
}

impl Firewall {
    pub(super) fn new(rules: HostRules) -> Self {
        Self { rules, refusals: Mutex::default() }
    }

    /// Notes a refusal. Text that is no host is dropped, so what is kept is safe to show.
    pub(super) fn refuse(&self, host: &str, port: u16) -> Option<Refusal> {
        let host = Host::parse(host)?;
        let (is_denied, host) = (self.rules.denies(&host, port), HostPattern { host, port: Some(port) });
        let mut refusals = self.refusals.lock();
        let refusal = Refusal { host, is_denied, number: refusals.last().map_or(0, |last| last.number) + 1 };
        refusals.retain(|known| known.host != refusal.host);
        if refusals.len() == MAX_REFUSALS {
            refusals.remove(0);
        }
        refusals.push(refusal.clone());
        Some(refusal)
    }

    pub(super) fn refusals(&self) -> Vec<Refusal> {
        self.refusals.lock().clone()
    }
}
