//! The one HTTP client, from the proxy and certificate variables.

use std::path::PathBuf;

use agent_transport::Client;

use crate::{SetupError, error::ResultExt, sources::Sources};

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct NetworkConfig {
    http_proxy: String,
    https_proxy: String,
    no_proxy: String,
    /// The file of extra certificates, after the flag or variable that names it.
    ca_file: Option<(&'static str, PathBuf)>,
}

impl NetworkConfig {
    pub(crate) fn resolve(sources: &Sources) -> Self {
        let environment = &sources.environment;
        let for_all = environment.first(&["all_proxy", "ALL_PROXY"]).filter(|url| !url.starts_with("socks"));
        let by_flag = sources.options.ca_file.clone().map(|file| ("--ca-file", file));
        let by_variable = environment.path("NODE_EXTRA_CA_CERTS").map(|file| ("NODE_EXTRA_CA_CERTS", file));
        let ca_file = sources.pick().flag(by_flag).variable(by_variable).value();
        Self {
            http_proxy: environment.first(&["http_proxy", "HTTP_PROXY"]).or(for_all).unwrap_or_default().to_owned(),
            https_proxy: environment.first(&["https_proxy", "HTTPS_PROXY"]).or(for_all).unwrap_or_default().to_owned(),
            no_proxy: environment.first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().to_owned(),
            ca_file: ca_file.map(|(source, file)| (source, sources.paths.absolute(file))),
        }
    }

    pub(crate) async fn build(&self) -> Result<Client, SetupError> {
        let builder =
            Client::builder().http_proxy(&self.http_proxy).https_proxy(&self.https_proxy).no_proxy(&self.no_proxy);
        let Some((source, file)) = &self.ca_file else {
            return builder.build().context("the proxy variables");
        };
        let client = builder.ca_file(file).build().context("the proxy variables")?;
        client.check_ca_files().await.context(source)?;
        Ok(client)
    }
}
