//! Each provider's address and credential, from its variables.

use std::{sync::Arc, time::Duration};

use agent_api_client::{Anthropic, ConfigError, Credential, Foundry, OpenAi, Options};
use agent_core::{Catalog, Model};
use agent_process::Launcher;
use agent_transport::{Client, Timeouts};

use super::key_helper::KeyHelper;
use crate::{Provider, SetupError, SetupErrorKind, error::reject_if, sources::Sources};

pub(super) const NO_CREDENTIAL: &str = "none";

/// Makes a provider's client, and gives its URL too.
type Constructor = Box<dyn Fn(Options) -> Result<(String, Arc<dyn Model>), ConfigError> + Send + Sync>;

/// All that it takes to make one provider's client.
pub(super) struct Endpoint {
    /// The subject of an error from the constructor.
    variables: &'static str,
    base_url: Option<String>,
    timeout: Option<Duration>,
    headers: String,
    betas: Vec<String>,
    auth: Auth,
    constructor: Constructor,
}

enum Auth {
    /// A key or a token, after the name of its variable.
    Variable(&'static str, Credential),
    KeyHelper(Arc<KeyHelper>),
    /// The provider's client signs requests itself, or needs no credential. The text says which, for `agent config`.
    Other(&'static str),
}

/// A provider's client, ready to be called.
#[derive(Clone)]
pub(crate) struct Connection {
    pub model: Arc<dyn Model>,
    pub url: String,
    pub credential_source: &'static str,
}

impl Endpoint {
    pub(super) fn resolve(sources: &Sources, provider: Provider, launcher: &Launcher) -> Result<Self, SetupError> {
        let endpoint = match provider {
            Provider::Anthropic => anthropic(sources, launcher),
            Provider::Foundry => foundry(sources),
            Provider::OpenAi => openai(sources),
            #[cfg(feature = "bedrock")]
            Provider::Bedrock => bedrock(sources),
            #[cfg(feature = "vertex")]
            Provider::Vertex => vertex(sources),
            #[cfg(not(all(feature = "bedrock", feature = "vertex")))]
            _ => return Err(SetupError::missing_feature(provider.name())),
        };
        endpoint.map_err(|error| error.with_kind(SetupErrorKind::Provider))
    }

    fn new<M: Model + 'static>(
        sources: &Sources,
        variables: &'static str,
        base_url_variable: &str,
        auth: Auth,
        constructor: impl Fn(Options) -> Result<M, ConfigError> + Send + Sync + 'static,
        url_of: fn(&M) -> String,
    ) -> Result<Self, SetupError> {
        Ok(Self {
            variables,
            base_url: sources.environment.get(base_url_variable).map(str::to_owned),
            timeout: sources.environment.milliseconds("API_TIMEOUT_MS")?,
            headers: String::new(),
            betas: Vec::new(),
            auth,
            constructor: Box::new(move |options| {
                constructor(options).map(|model| (url_of(&model), Arc::new(model) as _))
            }),
        })
    }

    /// Adds the headers and betas that only a provider of Anthropic's Messages API gets.
    fn for_messages_api(self, sources: &Sources) -> Self {
        let headers = sources.environment.get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default().to_owned();
        Self { headers, betas: sources.options.betas.clone(), ..self }
    }

    pub(super) fn connect(&self, client: &Client, catalog: Arc<Catalog>) -> Result<Connection, SetupError> {
        let mut options = Options::new(client.clone(), catalog).headers(&self.headers).betas(&self.betas);
        options = self.base_url.iter().fold(options, Options::base_url);
        options = self.timeout.into_iter().map(Timeouts::silence).fold(options, Options::timeouts);
        let (credential_source, options) = match &self.auth {
            Auth::Variable(name, credential) => (*name, options.credential(credential.clone())),
            Auth::KeyHelper(helper) => ("apiKeyHelper", options.credential_source(helper.clone())),
            Auth::Other(source) => (*source, options),
        };
        let (url, model) = (self.constructor)(options)
            .map_err(|error| SetupError::caused_by(self.variables, error).with_kind(SetupErrorKind::Provider))?;
        Ok(Connection { model, url, credential_source })
    }
}

impl Auth {
    fn api_key(sources: &Sources, variable: &'static str) -> Option<Self> {
        Some(Self::Variable(variable, Credential::api_key(sources.environment.get(variable)?)))
    }

    fn bearer(sources: &Sources, variable: &'static str) -> Option<Self> {
        Some(Self::Variable(variable, Credential::bearer(sources.environment.get(variable)?)))
    }

    /// If the variable `skip_auth` is on, a gateway signs for the cloud. It may want a token of its own.
    fn gateway(sources: &Sources, skip_auth: &str) -> Option<Self> {
        let token = || Self::bearer(sources, "ANTHROPIC_AUTH_TOKEN").unwrap_or(Self::Other(NO_CREDENTIAL));
        sources.environment.is_on(skip_auth).then(token)
    }
}

fn anthropic(sources: &Sources, launcher: &Launcher) -> Result<Endpoint, SetupError> {
    const BASE_URL: &str = "ANTHROPIC_BASE_URL";
    let given = Auth::api_key(sources, "ANTHROPIC_API_KEY").or_else(|| Auth::bearer(sources, "ANTHROPIC_AUTH_TOKEN"));
    // A gateway may want its own token beside the key that it passes on. The API itself gets only one of them.
    let gateway_token = sources.environment.get(BASE_URL).and(sources.environment.get("ANTHROPIC_AUTH_TOKEN"));
    let auth = match (given, gateway_token) {
        (Some(Auth::Variable(name, credential)), Some(token)) => Auth::Variable(name, credential.with_bearer(token)),
        (Some(auth), _) => auth,
        (None, _) => Auth::KeyHelper(Arc::new(KeyHelper::resolve(sources, launcher)?.ok_or_else(|| {
            SetupError::new("no API key", "set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN for a gateway)")
        })?)),
    };
    let endpoint =
        Endpoint::new(sources, "the ANTHROPIC_* variables", BASE_URL, auth, Anthropic::new, Anthropic::base_url);
    Ok(endpoint?.for_messages_api(sources))
}

fn foundry(sources: &Sources) -> Result<Endpoint, SetupError> {
    const BASE_URL: &str = "ANTHROPIC_FOUNDRY_BASE_URL";
    let resource = sources.environment.get("ANTHROPIC_FOUNDRY_RESOURCE").map(str::to_owned);
    let lacks_address = resource.is_none() && sources.environment.get(BASE_URL).is_none();
    reject_if(lacks_address, "foundry", "set ANTHROPIC_FOUNDRY_RESOURCE or ANTHROPIC_FOUNDRY_BASE_URL")?;
    let auth = Auth::gateway(sources, "CLAUDE_CODE_SKIP_FOUNDRY_AUTH")
        .or_else(|| Auth::api_key(sources, "ANTHROPIC_FOUNDRY_API_KEY"))
        .or_else(|| Auth::bearer(sources, "ANTHROPIC_FOUNDRY_AUTH_TOKEN"))
        .ok_or_else(|| SetupError::new("foundry", "set ANTHROPIC_FOUNDRY_API_KEY or ANTHROPIC_FOUNDRY_AUTH_TOKEN"))?;
    let new = move |options| Foundry::new(options, resource.as_deref());
    let endpoint = Endpoint::new(sources, "the ANTHROPIC_FOUNDRY_* variables", BASE_URL, auth, new, Foundry::base_url);
    Ok(endpoint?.for_messages_api(sources))
}

fn openai(sources: &Sources) -> Result<Endpoint, SetupError> {
    const BASE_URL: &str = "OPENAI_BASE_URL";
    let auth = Auth::bearer(sources, "OPENAI_API_KEY")
        .or_else(|| sources.environment.get(BASE_URL).map(|_| Auth::Other(NO_CREDENTIAL)))
        .ok_or_else(|| SetupError::new("openai", "set OPENAI_BASE_URL for a server of your own, or OPENAI_API_KEY"))?;
    Endpoint::new(sources, "the OPENAI_* variables", BASE_URL, auth, OpenAi::new, OpenAi::base_url)
}

#[cfg(feature = "bedrock")]
fn bedrock(sources: &Sources) -> Result<Endpoint, SetupError> {
    use agent_api_client::{AwsCredentials, Bedrock};

    const BASE_URL: &str = "ANTHROPIC_BEDROCK_BASE_URL";
    let environment = &sources.environment;
    let region = environment.first(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
    let region = region.ok_or_else(|| SetupError::new("bedrock", "set AWS_REGION"))?.to_owned();
    let token = Auth::gateway(sources, "CLAUDE_CODE_SKIP_BEDROCK_AUTH")
        .or_else(|| Auth::bearer(sources, "AWS_BEARER_TOKEN_BEDROCK"));
    let (auth, keys) = match (token, environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY")) {
        (Some(token), ..) => (token, None),
        (None, Some(id), Some(secret)) => {
            let keys = AwsCredentials::keys(id, secret, environment.get("AWS_SESSION_TOKEN"));
            (Auth::Other("AWS_ACCESS_KEY_ID"), Some(keys))
        }
        (None, Some(_), None) => {
            return Err(SetupError::new("bedrock", "set AWS_SECRET_ACCESS_KEY beside AWS_ACCESS_KEY_ID"));
        }
        (None, None, _) => {
            // The chain reads the process's variables, which lack those from a settings file.
            let chain =
                environment.get("AWS_PROFILE").map_or_else(AwsCredentials::default_chain, AwsCredentials::profile);
            (Auth::Other("the AWS credential chain"), Some(chain))
        }
    };
    let new = move |options| match keys.clone() {
        Some(keys) => Bedrock::signed(options, &region, keys),
        None => Bedrock::new(options, &region),
    };
    let endpoint = Endpoint::new(sources, "the Bedrock variables", BASE_URL, auth, new, Bedrock::base_url);
    Ok(endpoint?.for_messages_api(sources))
}

#[cfg(feature = "vertex")]
fn vertex(sources: &Sources) -> Result<Endpoint, SetupError> {
    use agent_api_client::Vertex;

    const BASE_URL: &str = "ANTHROPIC_VERTEX_BASE_URL";
    let environment = &sources.environment;
    let project = environment.first(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]);
    let project = project.ok_or_else(|| SetupError::new("vertex", "set ANTHROPIC_VERTEX_PROJECT_ID"))?.to_owned();
    let region = environment.get("CLOUD_ML_REGION").map(str::to_owned);
    let region = region.ok_or_else(|| SetupError::new("vertex", "set CLOUD_ML_REGION, to `global` for instance"))?;
    let (auth, credentials) = match Auth::gateway(sources, "CLAUDE_CODE_SKIP_VERTEX_AUTH") {
        Some(auth) => (auth, None),
        None => {
            let (source, credentials) = application_default_credentials(sources);
            (Auth::Other(source), Some(credentials))
        }
    };
    let new = move |options| match credentials.clone() {
        Some(credentials) => Vertex::signed(options, &project, &region, credentials),
        None => Vertex::new(options, &project, &region),
    };
    let endpoint = Endpoint::new(sources, "the Vertex variables", BASE_URL, auth, new, Vertex::base_url);
    Ok(endpoint?.for_messages_api(sources))
}

#[cfg(feature = "vertex")]
fn application_default_credentials(sources: &Sources) -> (&'static str, agent_api_client::GoogleCredentials) {
    use agent_api_client::GoogleCredentials;

    let Sources { environment, paths, .. } = sources;
    if let Some(file) = environment.path("GOOGLE_APPLICATION_CREDENTIALS") {
        return ("GOOGLE_APPLICATION_CREDENTIALS", GoogleCredentials::file(paths.absolute(file)));
    }
    let gcloud = environment.path("CLOUDSDK_CONFIG").or_else(|| Some(paths.home.as_ref()?.join(".config/gcloud")));
    match gcloud.map(|folder| folder.join("application_default_credentials.json")).filter(|file| file.exists()) {
        Some(file) => ("gcloud's application default credentials", GoogleCredentials::file(file)),
        None => ("Google's metadata server", GoogleCredentials::metadata_server(environment.get("GCE_METADATA_HOST"))),
    }
}
