//! The hosts that commands may reach, from flags and settings.

use agent_process::{HostPattern, HostRules};

use crate::{
    SetupError,
    error::{ResultExt, reject_if},
    sources::{Layer, Sources, Trust},
};

/// `None` stands for the host's whole network.
pub(super) struct HostConfig {
    pub commands: Option<HostRules>,
    pub setup: Option<HostRules>,
    pub notices: Vec<String>,
}

impl HostConfig {
    pub(super) fn resolve(sources: &Sources) -> Result<Self, SetupError> {
        let Sources { options, layers, .. } = sources;
        let managed_only =
            layers.iter().find(|layer| layer.settings.sandbox.network.allow_managed_domains_only == Some(true));
        let from_flag = |flag: &str, hosts: &[String]| {
            if let Some(layer) = managed_only.filter(|_| !hosts.is_empty()) {
                return Err(SetupError::forbidden(flag, format!("{} allows only managed hosts", layer.name)));
            }
            hosts.iter().map(|host| HostPattern::to_allow(host).context(flag)).collect::<Result<Vec<_>, _>>()
        };
        let mut allowed = from_flag("--sandbox-allow", &options.sandbox_allow)?;
        let is_moot = options.sandbox_network && !allowed.is_empty();
        reject_if(is_moot, "--sandbox-allow", "--sandbox-network opens every host, so pass only one of the two")?;

        let (mut denied, mut notices) = (Vec::new(), Vec::new());
        for layer in layers {
            let network = &layer.settings.sandbox.network;
            for host in network.denied_domains.iter().flatten() {
                denied.push(host.parse().context(format!("sandbox.network.deniedDomains in {}", layer.name))?);
            }
            let counts = managed_only.is_none() || layer.trust == Trust::Managed;
            for host in network.allowed_domains.iter().flatten().filter(|_| counts) {
                // Other programs read the file too, and leaving a host out opens nothing.
                match HostPattern::to_allow(host) {
                    Ok(pattern) => allowed.push(pattern),
                    Err(error) => notices.push(format!("Ignored in {}: an allowed domain ({error}).", layer.name)),
                }
            }
        }

        let mut for_setup = from_flag("--setup-allow", &options.setup_allow)?;
        let keeps_to_list = !for_setup.is_empty() || layers.iter().any(is_strict);
        let is_limited = keeps_to_list || !denied.is_empty();
        if !keeps_to_list {
            for_setup.push("*".parse().context("--setup")?);
        }
        for_setup.extend_from_slice(&allowed);
        Ok(Self {
            setup: is_limited.then(|| HostRules::new(for_setup, denied.clone())),
            commands: (!options.sandbox_network).then(|| HostRules::new(allowed, denied)),
            notices,
        })
    }
}

/// A setting that forbids some hosts forbids `--sandbox-network`.
pub(super) fn check_network_is_allowed(sources: &Sources) -> Result<(), SetupError> {
    let limits_hosts = |layer: &&Layer| {
        is_strict(layer) || layer.settings.sandbox.network.denied_domains.iter().any(|hosts| !hosts.is_empty())
    };
    match sources.layers.iter().find(limits_hosts).filter(|_| sources.options.sandbox_network) {
        Some(layer) => Err(SetupError::forbidden(
            "--sandbox-network",
            format!("it opens every host, and `sandbox.network` in {} forbids some", layer.name),
        )),
        None => Ok(()),
    }
}

fn is_strict(layer: &Layer) -> bool {
    let network = &layer.settings.sandbox.network;
    network.allow_managed_domains_only == Some(true) || network.strict_allowlist == Some(true)
}
