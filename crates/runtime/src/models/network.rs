//! The one HTTP client, from the proxy and certificate variables.

use agent_transport::Client;

use crate::{SetupError, config::Config, error::About};

pub(crate) async fn client(config: &Config) -> Result<Client, SetupError> {
    let environment = &config.environment;
    let for_all = environment.first(&["all_proxy", "ALL_PROXY"]).filter(|url| !url.starts_with("socks"));
    let builder = Client::builder()
        .http_proxy(environment.first(&["http_proxy", "HTTP_PROXY"]).or(for_all).unwrap_or_default())
        .https_proxy(environment.first(&["https_proxy", "HTTPS_PROXY"]).or(for_all).unwrap_or_default())
        .no_proxy(environment.first(&["no_proxy", "NO_PROXY"]).unwrap_or_default());
    let by_flag = config.options.ca_file.clone().map(|file| ("--ca-file", file));
    let by_variable = || environment.path("NODE_EXTRA_CA_CERTS").map(|file| ("NODE_EXTRA_CA_CERTS", file));
    let Some((source, file)) = by_flag.or_else(by_variable) else {
        return builder.build().about("the proxy variables");
    };
    let client = builder.ca_file(config.locate(&file)).build().about("the proxy variables")?;
    client.check_ca_files().await.about(source)?;
    Ok(client)
}
