//! The one HTTP client, from the proxy and certificate variables.

use std::path::PathBuf;

use agent_transport::Client;

use crate::{SetupError, config::Config, error::About};

/// All that sets one client apart from another.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Network {
    http_proxy: String,
    https_proxy: String,
    no_proxy: String,
    /// With the flag or variable that names it.
    ca_file: Option<(&'static str, PathBuf)>,
}

impl Network {
    pub(crate) fn of(config: &Config) -> Self {
        let environment = &config.environment;
        let for_all = environment.first(&["all_proxy", "ALL_PROXY"]).filter(|url| !url.starts_with("socks"));
        let by_flag = config.options.ca_file.clone().map(|file| ("--ca-file", file));
        let by_variable = || environment.path("NODE_EXTRA_CA_CERTS").map(|file| ("NODE_EXTRA_CA_CERTS", file));
        Self {
            http_proxy: environment.first(&["http_proxy", "HTTP_PROXY"]).or(for_all).unwrap_or_default().to_owned(),
            https_proxy: environment.first(&["https_proxy", "HTTPS_PROXY"]).or(for_all).unwrap_or_default().to_owned(),
            no_proxy: environment.first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().to_owned(),
            ca_file: by_flag.or_else(by_variable).map(|(source, file)| (source, config.locate(&file))),
        }
    }

    pub(crate) async fn client(&self) -> Result<Client, SetupError> {
        let builder =
            Client::builder().http_proxy(&self.http_proxy).https_proxy(&self.https_proxy).no_proxy(&self.no_proxy);
        let Some((source, file)) = &self.ca_file else {
            return builder.build().about("the proxy variables");
        };
        let client = builder.ca_file(file).build().about("the proxy variables")?;
        client.check_ca_files().await.about(source)?;
        Ok(client)
    }
}
