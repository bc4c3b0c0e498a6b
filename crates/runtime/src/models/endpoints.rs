//! Each provider's address and credential, from its variables.

use std::{sync::Arc, time::Duration};

use agent_api_client::{Anthropic, Caching, ConfigError, Credential, Federation, Foundry, OpenAi, Options};
use agent_core::Model;
use agent_process::Launcher;
use agent_transport::Timeouts;

use super::{advice::Advised, key_helper::KeyHelper};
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
    streams_tool_input: bool,
    vertex_region: Option<String>,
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
            Provider::OpenAi => openai(sources, OpenAi::new),
            Provider::OpenAiResponses => openai(sources, OpenAi::responses),
            Provider::OpenAiChat => openai(sources, OpenAi::chat),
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
            streams_tool_input: allows_betas(sources),
            vertex_region: sources.environment.get("CLOUD_ML_REGION").map(str::to_owned),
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

    pub(super) fn connect(&self, provider: Provider, options: Options) -> Result<Connection, SetupError> {
        let mut options = options.headers(&self.headers).betas(&self.betas).stream_tool_input(self.streams_tool_input);
        options = self.base_url.iter().fold(options, Options::base_url);
        options = self.timeout.into_iter().map(Timeouts::silence).fold(options, Options::timeouts);
        let (credential_source, options) = match &self.auth {
            Auth::Variable(name, credential) => (*name, options.credential(credential.clone())),
            Auth::KeyHelper(helper) => ("apiKeyHelper", options.credential_source(helper.clone())),
            Auth::Other(source) => (*source, options),
        };
        let (url, model) = (self.constructor)(options)
            .map_err(|error| SetupError::caused_by(self.variables, error).with_kind(SetupErrorKind::Provider))?;
        let model = Arc::new(Advised::new(model, provider, self.vertex_region.clone()));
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

pub(super) fn caching(Sources { environment, .. }: &Sources) -> Caching {
    if environment.is_on("DISABLE_PROMPT_CACHING") {
        Caching::Off
    } else if environment.is_on("ENABLE_PROMPT_CACHING_1H") && !environment.is_on("FORCE_PROMPT_CACHING_5M") {
        Caching::OneHour
    } else {
        Caching::FiveMinutes
    }
}

/// Whether betas that the user has not asked for may be sent.
pub(super) fn allows_betas(sources: &Sources) -> bool {
    !sources.environment.is_on("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS")
}

fn anthropic(sources: &Sources, launcher: &Launcher) -> Result<Endpoint, SetupError> {
    const BASE_URL: &str = "ANTHROPIC_BASE_URL";
    let given = Auth::api_key(sources, "ANTHROPIC_API_KEY").or_else(|| Auth::bearer(sources, "ANTHROPIC_AUTH_TOKEN"));
    // A gateway may want its own token beside the key that it passes on. The API itself gets only one of them.
    let gateway_token = sources.environment.get(BASE_URL).and(sources.environment.get("ANTHROPIC_AUTH_TOKEN"));
    let (auth, federation) = match (given, gateway_token) {
        (Some(Auth::Variable(name, credential)), Some(token)) => {
            (Auth::Variable(name, credential.with_bearer(token)), None)
        }
        (Some(auth), _) => (auth, None),
        (None, _) => match KeyHelper::resolve(sources, launcher)? {
            Some(helper) => (Auth::KeyHelper(Arc::new(helper)), None),
            None => federation(sources).map(|(source, federation)| (Auth::Other(source), Some(federation)))?,
        },
    };
    let new = move |options| match federation.clone() {
        Some(federation) => Anthropic::federated(options, federation),
        None => Anthropic::new(options),
    };
    let endpoint = Endpoint::new(sources, "the ANTHROPIC_* variables", BASE_URL, auth, new, Anthropic::base_url);
    Ok(endpoint?.for_messages_api(sources))
}

/// Keyless sign-in, which is the last kind of credential to be tried, and the variable that gives its identity token.
fn federation(sources: &Sources) -> Result<(&'static str, Federation), SetupError> {
    const FILE: &str = "ANTHROPIC_IDENTITY_TOKEN_FILE";
    const TOKEN: &str = "ANTHROPIC_IDENTITY_TOKEN";
    let environment = &sources.environment;
    let (rule, organization) =
        (environment.get("ANTHROPIC_FEDERATION_RULE_ID"), environment.get("ANTHROPIC_ORGANIZATION_ID"));
    let (source, federation) = match (environment.path(FILE), environment.get(TOKEN), rule, organization) {
        (Some(file), _, Some(rule), Some(organization)) => {
            (FILE, Federation::token_file(sources.paths.absolute(file), rule, organization))
        }
        (None, Some(token), Some(rule), Some(organization)) => (TOKEN, Federation::token(token, rule, organization)),
        (None, None, None, _) => {
            return Err(SetupError::new("no API key", "set ANTHROPIC_API_KEY (or ANTHROPIC_AUTH_TOKEN for a gateway)"));
        }
        _ => {
            let problem = format!("set all of {FILE}, ANTHROPIC_FEDERATION_RULE_ID and ANTHROPIC_ORGANIZATION_ID");
            return Err(SetupError::new("keyless sign-in", problem));
        }
    };
    let federation =
        environment.get("ANTHROPIC_SERVICE_ACCOUNT_ID").into_iter().fold(federation, Federation::service_account);
    let federation = environment.get("ANTHROPIC_WORKSPACE_ID").into_iter().fold(federation, Federation::workspace);
    Ok((source, federation.secrets(sources.secrets.clone())))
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

fn openai(sources: &Sources, new: fn(Options) -> Result<OpenAi, ConfigError>) -> Result<Endpoint, SetupError> {
    const BASE_URL: &str = "OPENAI_BASE_URL";
    let auth = Auth::bearer(sources, "OPENAI_API_KEY")
        .or_else(|| sources.environment.get(BASE_URL).map(|_| Auth::Other(NO_CREDENTIAL)))
        .ok_or_else(|| SetupError::new("openai", "set OPENAI_BASE_URL for a server of your own, or OPENAI_API_KEY"))?;
    let header = |(name, variable)| Some(format!("\n{name}: {}", sources.environment.get(variable)?));
    let mut headers = sources.environment.get("OPENAI_CUSTOM_HEADERS").unwrap_or_default().to_owned();
    headers.extend(
        [("OpenAI-Organization", "OPENAI_ORG_ID"), ("OpenAI-Project", "OPENAI_PROJECT_ID")]
            .into_iter()
            .filter_map(header),
    );
    Ok(Endpoint { headers, ..Endpoint::new(sources, "the OPENAI_* variables", BASE_URL, auth, new, OpenAi::base_url)? })
}

#[cfg(feature = "bedrock")]
fn bedrock(sources: &Sources) -> Result<Endpoint, SetupError> {
    use agent_api_client::{AwsCredentials, Bedrock};

    const BASE_URL: &str = "ANTHROPIC_BEDROCK_BASE_URL";
    let environment = &sources.environment;
    let region = super::aws_region::resolve(sources).ok_or_else(|| SetupError::new("bedrock", "set AWS_REGION"))?;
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
