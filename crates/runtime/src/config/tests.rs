//! Precedence between flags, variables, agent definitions and settings files, and the checks on their values.

use std::{error::Error, fs, io};

use agent_core::{Effort, PermissionMode, ThinkingChoice};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::{Environment, Options, Provider, SandboxMode, SetupErrorKind};

/// A scratch home and a trusted project, with the options and variables of a run.
struct Setup {
    folder: TempDir,
    options: Options,
    environment: Environment,
}

/// Where a test gives a value.
#[derive(Clone, Copy, Debug)]
enum Place {
    Managed,
    Flag,
    Agent,
    Variable,
    SettingsFlag,
    Local,
    Project,
    User,
}

impl Setup {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["home/.claude", "project/.claude", "project/.git"] {
            fs::create_dir_all(folder.path().join(name)).unwrap();
        }
        let environment = Environment::from_iter([("HOME", folder.path().join("home"))]);
        Self { folder, options: Options { trust_project: true, ..Options::default() }, environment }
    }

    /// Writes these settings, or these fields of the main agent's definition.
    fn write(&mut self, place: Place, mut json: Value) {
        let file = |name| fs::write(self.folder.path().join(name), json.to_string()).unwrap();
        match place {
            Place::Managed => self.options.managed_settings = Some(json.to_string()),
            Place::SettingsFlag => self.options.settings = Some(json.to_string()),
            Place::Local => file("project/.claude/settings.local.json"),
            Place::Project => file("project/.claude/settings.json"),
            Place::User => file("home/.claude/settings.json"),
            Place::Agent => {
                (json["description"], json["prompt"]) = (json!("A test"), json!("Work."));
                self.options.agents = Some(json!({"main": json}).to_string());
                self.options.agent = Some("main".to_owned());
            }
            Place::Flag | Place::Variable => panic!("{place:?} takes no JSON"),
        }
    }

    async fn try_resolve(&self) -> Result<Config, SetupError> {
        let root = self.folder.path().join("project");
        let sources = Sources::load(self.options.clone(), self.environment.clone(), &root, None)?;
        Config::resolve(Arc::new(sources), Instant::now()).await
    }

    async fn resolve(&self) -> Config {
        self.try_resolve().await.unwrap()
    }

    async fn error(&self) -> SetupError {
        self.try_resolve().await.err().expect("the settings are refused")
    }
}

/// Checks every pair of `order`, which is strongest first. `give` puts the winning or the losing value in a place, and
/// `has_won` says whether the winning value is in force.
async fn assert_order(order: &[Place], give: impl Fn(&mut Setup, Place, bool), has_won: impl Fn(&Config) -> bool) {
    for (index, &stronger) in order.iter().enumerate() {
        for &weaker in &order[index + 1..] {
            for (winner, loser, expected) in [(stronger, weaker, true), (weaker, stronger, false)] {
                let mut setup = Setup::new();
                give(&mut setup, winner, true);
                give(&mut setup, loser, false);
                assert_eq!(has_won(&setup.resolve().await), expected, "{winner:?} against {loser:?}");
            }
        }
    }
}

const FULL_ORDER: [Place; 8] = {
    use Place::*;
    [Managed, Flag, Agent, Variable, SettingsFlag, Local, Project, User]
};

#[tokio::test]
async fn the_model_follows_the_full_order() {
    let give = |setup: &mut Setup, place, wins| {
        let model = if wins { "sonnet" } else { "haiku" };
        match place {
            Place::Flag => setup.options.model = Some(model.to_owned()),
            Place::Variable => setup.environment.set("ANTHROPIC_MODEL", model),
            _ => setup.write(place, json!({"model": model})),
        }
    };
    assert_order(&FULL_ORDER, give, |config| config.engine.settings.model == "sonnet").await;
}

#[tokio::test]
async fn the_effort_follows_the_full_order() {
    let give = |setup: &mut Setup, place, wins| {
        let effort = if wins { Effort::Low } else { Effort::High };
        match place {
            Place::Flag => setup.options.effort = Some(effort),
            Place::Variable => setup.environment.set("CLAUDE_CODE_EFFORT_LEVEL", effort.to_string()),
            Place::Agent => setup.write(place, json!({"effort": effort})),
            _ => setup.write(place, json!({"effortLevel": effort})),
        }
    };
    assert_order(&FULL_ORDER, give, |config| config.engine.settings.effort == Some(Effort::Low)).await;
}

#[tokio::test]
async fn thinking_is_turned_on_or_off_by_the_strongest_place() {
    let give = |setup: &mut Setup, place, on| match place {
        Place::Flag => setup.options.thinking = Some(ThinkingChoice::from_budget(if on { 2000 } else { 0 })),
        Place::Variable => setup.environment.set("MAX_THINKING_TOKENS", if on { "3000" } else { "0" }),
        _ => setup.write(place, json!({"alwaysThinkingEnabled": on})),
    };
    let order = [Place::Managed, Place::Flag, Place::Variable, Place::Project, Place::User];
    assert_order(&order, give, |config| config.engine.settings.thinking != ThinkingChoice::Off).await;

    let mut setup = Setup::new();
    order.into_iter().for_each(|place| give(&mut setup, place, true));
    assert_eq!(setup.resolve().await.engine.settings.thinking, ThinkingChoice::Budget(2000));
}

#[tokio::test]
async fn fallback_lists_replace_each_other() {
    let give = |setup: &mut Setup, place, wins| {
        let model = if wins { "sonnet" } else { "haiku" };
        match place {
            Place::Flag => setup.options.fallback_models = vec![model.to_owned()],
            _ => setup.write(place, json!({"fallbackModel": model})),
        }
    };
    let order = [Place::Managed, Place::Flag, Place::Local, Place::User];
    assert_order(&order, give, |config| config.models.selection.fallbacks == ["sonnet"]).await;
}

#[tokio::test]
async fn an_agents_turn_limit_is_only_a_default() {
    let give = |setup: &mut Setup, place, wins| {
        let turns = if wins { 7 } else { 9 };
        match place {
            Place::Flag => setup.options.max_turns = Some(turns),
            Place::Variable => setup.environment.set("CLAUDE_CODE_MAX_TURNS", turns.to_string()),
            _ => setup.write(place, json!({"maxTurns": turns})),
        }
    };
    let order = [Place::Flag, Place::Variable, Place::Agent];
    assert_order(&order, give, |config| config.engine.settings.max_rounds == Some(7)).await;
}

#[tokio::test]
async fn a_managed_permission_mode_or_sandbox_is_only_a_default() {
    let give = |setup: &mut Setup, place, wins| {
        let mode = if wins { PermissionMode::Plan } else { PermissionMode::AcceptEdits };
        match place {
            Place::Flag => setup.options.permission_mode = Some(mode),
            Place::Agent => setup.write(place, json!({"permissionMode": mode})),
            _ => setup.write(place, json!({"permissions": {"defaultMode": mode}})),
        }
    };
    let order = [Place::Flag, Place::Agent, Place::Managed, Place::User];
    assert_order(&order, give, |config| config.permissions.mode == PermissionMode::Plan).await;

    let mut setup = Setup::new();
    setup.write(Place::Managed, json!({"sandbox": {"enabled": true}}));
    assert_eq!(setup.resolve().await.sandbox.unwrap().mode, SandboxMode::Workspace);
    setup.options.sandbox = Some(SandboxMode::ReadOnly);
    assert_eq!(setup.resolve().await.sandbox.unwrap().mode, SandboxMode::ReadOnly);
}

#[tokio::test]
async fn the_provider_is_the_flags_then_a_variables_then_the_models_prefix() {
    let mut setup = Setup::new();
    setup.options.model = Some("openai:small".to_owned());
    assert_eq!(setup.resolve().await.models.selection.provider, Provider::OpenAi);
    setup.environment.set("CLAUDE_CODE_USE_FOUNDRY", "1");
    assert_eq!(setup.resolve().await.models.selection.providers(), [Provider::Foundry, Provider::OpenAi]);
    setup.environment.set("CLAUDE_CODE_USE_VERTEX", "1");
    assert_eq!(setup.error().await.subject, "CLAUDE_CODE_USE_VERTEX and CLAUDE_CODE_USE_FOUNDRY");
    setup.options.provider = Some(Provider::Anthropic);
    assert_eq!(setup.resolve().await.models.selection.provider, Provider::Anthropic);
}

#[tokio::test]
async fn the_env_of_settings_beats_the_callers_variables_unless_the_checkout_is_untrusted() {
    let mut setup = Setup::new();
    setup.environment.set("ANTHROPIC_MODEL", "haiku");
    setup.write(Place::Project, json!({"env": {"ANTHROPIC_MODEL": "sonnet", "AGENT_TRUST_PROJECT": "1"}}));
    assert_eq!(setup.resolve().await.models.selection.model, "sonnet");
    setup.options.trust_project = false;
    let config = setup.resolve().await;
    assert_eq!(config.models.selection.model, "haiku");
    assert!(config.notices().concat().contains("--trust-project"));
}

#[tokio::test]
async fn a_bad_variable_is_refused_even_if_a_flag_beats_it() {
    for name in ["CLAUDE_CODE_MAX_TURNS", "CLAUDE_CODE_MAX_RETRIES", "BASH_MAX_TIMEOUT_MS", "BASH_MAX_OUTPUT_LENGTH"] {
        let mut setup = Setup::new();
        setup.options.max_turns = Some(3);
        setup.environment.set(name, "many");
        assert_eq!(setup.error().await.subject, format!("{name}=many"));
    }
}

#[tokio::test]
async fn an_error_keeps_its_kind_and_its_source() {
    let mut setup = Setup::new();
    setup.options.add_dirs = vec!["missing".into()];
    let error = setup.error().await;
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);

    let mut setup = Setup::new();
    setup.write(Place::User, json!({"permissions": {"disableBypassPermissionsMode": "disable"}}));
    setup.options.permission_mode = Some(PermissionMode::BypassPermissions);
    assert_eq!(setup.error().await.kind, SetupErrorKind::Forbidden);

    let config = Setup::new().resolve().await;
    let missing_key = config.models.connect(&config.network.build().await.unwrap()).err().unwrap();
    assert_eq!(missing_key.kind, SetupErrorKind::Provider);
}

#[tokio::test]
async fn resolving_writes_no_file() {
    let mut setup = Setup::new();
    let out = setup.folder.path().join("out");
    setup.options.session_dir = Some(out.join("sessions"));
    (setup.options.patch, setup.options.record) = (Some(out.join("a.patch")), Some(out.join("a.jsonl")));
    setup.resolve().await;
    assert!(!out.exists());
}
