//! The keys of a settings file.

use std::{collections::BTreeMap, str::FromStr};

use agent_context::SkillOverride;
use agent_core::{Effort, ModelFacts, PermissionMode, message::ExtraFields, text::UnknownName};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object of settings")]
pub(crate) struct SettingsFile {
    pub permissions: Permissions,
    pub env: BTreeMap<String, Scalar>,
    pub hooks: Option<Value>,
    pub disable_all_hooks: Option<bool>,
    pub allow_managed_hooks_only: Option<bool>,
    pub model: Option<String>,
    pub fallback_model: Option<OneOrMany>,
    pub models: Vec<ModelFacts>,
    pub effort_level: Option<EffortLevel>,
    pub always_thinking_enabled: Option<bool>,
    pub api_key_helper: Option<String>,
    pub output_style: Option<String>,
    pub agent: Option<String>,
    pub enabled_plugins: Value,
    pub extra_known_marketplaces: Value,
    pub strict_known_marketplaces: Option<Vec<ExtraFields>>,
    pub blocked_marketplaces: Option<Vec<ExtraFields>>,
    pub sandbox: Sandbox,
    pub claude_md_excludes: Vec<String>,
    pub auto_memory_enabled: Option<bool>,
    pub disabled_mcpjson_servers: Vec<String>,
    pub prompt_suggestions: Option<bool>,
    pub extract_memories: Option<bool>,
    pub consolidate_memories: Option<bool>,
    pub tool_use_summaries: Option<bool>,
    pub disable_skill_shell_execution: Option<bool>,
    pub skill_overrides: Option<BTreeMap<String, SkillOverride>>,
    pub denied_mcp_servers: Option<Vec<Value>>,
    pub allowed_mcp_servers: Option<Vec<Value>>,
    pub allow_managed_mcp_servers_only: Option<bool>,
    pub allow_managed_permission_rules_only: Option<bool>,
    pub strict_plugin_only_customization: Option<PluginOnly>,
    pub disable_sideload_flags: Option<bool>,
    pub available_models: Option<Vec<String>>,
    pub available_models_match: Option<ModelMatch>,
    /// Accepted and unused: `availableModels` always covers the default model.
    #[serde(rename = "enforceAvailableModels")]
    _enforce_available_models: Option<bool>,
    pub denied_models: Option<Vec<String>>,
    pub allowed_providers: Option<Vec<String>>,
    pub max_effort_level: Option<Effort>,
    /// The old spelling of `Read(…)` deny rules.
    pub ignore_patterns: Option<Vec<String>>,
    #[serde(flatten)]
    pub unknown: ExtraFields,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object of permissions")]
pub(crate) struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub default_mode: Option<Mode>,
    pub additional_directories: Vec<String>,
    pub disable_bypass_permissions_mode: Option<Value>,
    pub block_reads_outside_working_directories: Option<bool>,
    #[serde(flatten)]
    pub unknown: ExtraFields,
}

/// An effort as a file or a variable gives it. `None` is `auto`, the model's own default.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct EffortLevel(pub Option<Effort>);

impl FromStr for EffortLevel {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let name = name.to_lowercase();
        (name != "auto").then(|| name.parse()).transpose().map(Self)
    }
}

impl TryFrom<String> for EffortLevel {
    type Error = UnknownName;

    fn try_from(name: String) -> Result<Self, UnknownName> {
        name.parse()
    }
}

/// A permission mode as written in a file. Existing files may say `auto`, which this program does not have.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum Mode {
    Known(PermissionMode),
    Auto,
}

impl From<Mode> for PermissionMode {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Known(mode) => mode,
            Mode::Auto => Self::Default,
        }
    }
}

impl TryFrom<String> for Mode {
    type Error = UnknownName;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        if name == "auto" { Ok(Self::Auto) } else { name.parse().map(Self::Known) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object such as {\"enabled\": true}")]
pub(crate) struct Sandbox {
    pub enabled: Option<bool>,
    pub auto_allow_bash_if_sandboxed: Option<bool>,
    pub filesystem: SandboxFiles,
    pub network: SandboxNetwork,
    #[serde(flatten)]
    pub unknown: ExtraFields,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object of lists of hosts")]
pub(crate) struct SandboxNetwork {
    pub allowed_domains: Option<Vec<String>>,
    pub denied_domains: Option<Vec<String>>,
    pub allow_managed_domains_only: Option<bool>,
    pub strict_allowlist: Option<bool>,
    #[serde(flatten)]
    pub unknown: ExtraFields,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a JSON object of lists of paths")]
pub(crate) struct SandboxFiles {
    pub deny_read: Option<Vec<String>>,
    pub allow_read: Option<Vec<String>>,
    pub deny_write: Option<Vec<String>>,
    #[serde(flatten)]
    pub unknown: ExtraFields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ModelMatch {
    Prefix,
    Exact,
}

/// Which of `skills`, `agents`, `hooks` and `mcp` may come only from plugins and managed files.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a boolean, or a list such as [\"skills\", \"hooks\"]")]
pub(crate) enum PluginOnly {
    All(bool),
    Listed(Vec<String>),
    Each(BTreeMap<String, bool>),
}

impl PluginOnly {
    pub(crate) fn covers(&self, kind: &str) -> bool {
        match self {
            Self::All(on) => *on,
            Self::Listed(kinds) => kinds.iter().any(|listed| listed == kind),
            Self::Each(kinds) => kinds.get(kind) == Some(&true),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
pub(crate) enum Scalar {
    Text(String),
    Number(serde_json::Number),
    Switch(bool),
}

impl Scalar {
    pub(crate) fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Number(number) => number.to_string(),
            Self::Switch(on) => on.to_string(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
pub(crate) enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

impl OneOrMany {
    pub(crate) fn to_list(&self) -> Vec<String> {
        match self {
            Self::One(list) => agent_core::permission::split_rule_list(list),
            Self::Many(list) => list.clone(),
        }
    }
}
