use agent_testkit::Server;

use crate::support::{Agent, Project};

/// The credential of every provider.
pub(crate) const KEY: &str = "dummy-provider-credential-0123456789";
pub(crate) const AWS_SECRET: &str = "dummy/aws+secret/0123456789";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Anthropic,
    Bedrock,
    Vertex,
    Foundry,
    OpenAi,
    Responses,
}

impl Provider {
    /// The two that share their variables are not neighbours, so that a test can move from each to the next.
    pub(crate) const ALL: [Self; 6] =
        [Self::Anthropic, Self::Responses, Self::Bedrock, Self::Vertex, Self::Foundry, Self::OpenAi];

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase().replace("responses", "openai-responses")
    }

    pub(crate) fn is_openai(self) -> bool {
        matches!(self, Self::OpenAi | Self::Responses)
    }

    /// Sets the variables that say where it is, and no credential.
    pub(crate) fn locate<'a>(self, agent: Agent<'a>, server: &Server) -> Agent<'a> {
        let url = server.url();
        match self {
            Self::Anthropic => agent.env("ANTHROPIC_BASE_URL", url),
            Self::Bedrock => agent.env("ANTHROPIC_BEDROCK_BASE_URL", url).env("AWS_REGION", "eu-west-1"),
            Self::Vertex => (agent.env("ANTHROPIC_VERTEX_BASE_URL", format!("{url}/v1")))
                .env("ANTHROPIC_VERTEX_PROJECT_ID", "my-project")
                .env("CLOUD_ML_REGION", "global"),
            Self::Foundry => agent.env("ANTHROPIC_FOUNDRY_BASE_URL", format!("{url}/anthropic")),
            Self::OpenAi | Self::Responses => agent.env("OPENAI_BASE_URL", format!("{url}/v1")),
        }
    }

    /// Also gives it [`KEY`].
    pub(crate) fn connect<'a>(self, agent: Agent<'a>, server: &Server) -> Agent<'a> {
        let agent = self.locate(agent, server);
        match self {
            Self::Anthropic => agent.env("ANTHROPIC_API_KEY", KEY),
            Self::Bedrock => agent.env("AWS_ACCESS_KEY_ID", KEY).env("AWS_SECRET_ACCESS_KEY", AWS_SECRET),
            Self::Vertex => agent.env("CLAUDE_CODE_SKIP_VERTEX_AUTH", "1").env("ANTHROPIC_AUTH_TOKEN", KEY),
            Self::Foundry => agent.env("ANTHROPIC_FOUNDRY_API_KEY", KEY),
            Self::OpenAi | Self::Responses => agent.env("OPENAI_API_KEY", KEY),
        }
    }

    /// A turn on this provider, which lacks only its credential.
    pub(crate) fn without_credential<'a>(self, project: &Project, server: &'a Server) -> Agent<'a> {
        let agent = self.locate(turn(project, server), server).args(["--provider", &self.name()]);
        if self.is_openai() { agent.env("ANTHROPIC_MODEL", "qwen3:8b") } else { agent }
    }

    /// A turn on this provider.
    pub(crate) fn agent<'a>(self, project: &Project, server: &'a Server) -> Agent<'a> {
        self.connect(self.without_credential(project, server), server)
    }
}

/// The binary with no credential. The server is its HTTPS proxy and opens no tunnels, so that a mistake in a test
/// cannot reach a real service.
pub(crate) fn confined<'a>(project: &Project, server: &'a Server) -> Agent<'a> {
    project.agent(server).env_remove("ANTHROPIC_API_KEY").env("HTTPS_PROXY", format!("http://{}", server.address()))
}

pub(crate) fn turn<'a>(project: &Project, server: &'a Server) -> Agent<'a> {
    confined(project, server).prompt("Go").stream_json()
}
