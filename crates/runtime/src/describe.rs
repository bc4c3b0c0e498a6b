//! What `agent config` prints.

use std::{collections::HashSet, fmt::Write, sync::Arc};

use agent_core::message::ExtraFields;
use agent_process::Launcher;
use serde_json::Value;

use crate::{
    SandboxMode, SetupError,
    assembly::{blocking, discover_project},
    config::{Config, holds_secret},
    hooks,
    mcp::Declared,
    models::{self, Connector, Lineup},
    permissions,
    project::Project,
    sandbox, sessions,
};

pub(crate) async fn describe(config: Arc<Config>) -> Result<String, SetupError> {
    let project = discover_project(&config).await?;
    let mut text = String::new();
    let run = run_rows(&config, &project).await?.into_iter().map(|(name, value)| format!("{name}: {value}"));
    let launcher = Launcher::new(config.child_environment(&Lineup::of(&config, project.persona.as_ref())?.providers()));
    let (mcp, notices) = blocking(&config, move |config| {
        let policy = permissions::policy(config, &project, &sessions::temporary_folder(config), None)?;
        let (_, of_hooks) = hooks::runner(config, &project, &policy, launcher.clone())?;
        Ok((Declared::read(config, &project, &launcher)?, [&project.notices, policy.notices(), &of_hooks].concat()))
    })
    .await?;
    let ignored = config.ignored.iter().chain(&mcp.ignored).map(ToString::to_string).chain(notices);
    let sections = [
        ("Run", run.collect()),
        ("Settings", setting_lines(&config)),
        ("MCP servers", mcp.lines()),
        ("Ignored", ignored.collect()),
    ];
    for (title, lines) in sections {
        let lines = if lines.is_empty() { vec!["(none)".to_owned()] } else { lines };
        let _ = writeln!(text, "{title}");
        lines.iter().for_each(|line| text.extend(["  ", &line.replace(char::is_control, " "), "\n"]));
    }
    Ok(config.secrets.mask(&text).into_owned())
}

async fn run_rows(config: &Config, project: &Project) -> Result<Vec<(&'static str, String)>, SetupError> {
    let settings = config.loop_settings(project.persona.as_ref())?;
    let lineup = Lineup::of(config, project.persona.as_ref())?;
    let (client, catalog) = (models::Network::of(config).client().await?, lineup.catalog(config));
    let launcher = Launcher::new(config.child_environment(&lineup.providers()));
    let mut rows = vec![
        ("folder", config.root.display().to_string()),
        ("checkout", if config.trusted { "trusted" } else { "not trusted" }.to_owned()),
        (
            "model",
            format!(
                "{} ({})",
                catalog.resolve(&settings.model),
                config.chosen_model(project.persona.as_ref()).map_or("the default", |(_, source)| source)
            ),
        ),
        ("fallbacks", if lineup.fallbacks.is_empty() { "none".to_owned() } else { lineup.fallbacks.join(", ") }),
        ("effort", settings.effort.map_or("the model's default".to_owned(), |effort| effort.to_string())),
        ("permission mode", permissions::mode(config, project.persona.as_ref())?.to_string()),
        ("sandbox", sandbox::mode(config).map_or("none", SandboxMode::name).to_owned()),
        ("provider", lineup.provider.name().to_owned()),
    ];
    match lineup.route(&Connector { config, client: &client, catalog: &catalog, launcher: &launcher }) {
        Ok((_, connection)) => {
            let proxy = connection.endpoint.parse().ok().and_then(|endpoint| client.proxy_for(&endpoint));
            rows.push(("endpoint", connection.endpoint));
            rows.push(("credential", connection.credential.to_owned()));
            rows.push(("proxy", proxy.unwrap_or_else(|| "none".to_owned())));
        }
        Err(error) => rows.push(("credential", format!("not usable ({error})"))),
    }
    let store = sessions::store(config).filter(|_| !config.options.no_session_persistence);
    rows.push(("sessions", store.map_or("not saved".to_owned(), |store| store.project_folder().display().to_string())));
    Ok(rows)
}

/// Every entry of every list, and the strongest of each single value.
fn setting_lines(config: &Config) -> Vec<String> {
    let by_flag = [("allow", &config.options.allowed_tools), ("deny", &config.options.disallowed_tools)];
    let rules =
        by_flag.into_iter().flat_map(|(kind, rules)| rules.iter().map(move |rule| (kind, Value::from(rule.as_str()))));
    let mut lines: Vec<_> = rules.map(|(kind, rule)| format!("permissions.{kind} += {rule}  [flags]")).collect();
    let mut decided = HashSet::new();
    for layer in &config.layers {
        for (key, value) in leaves(&layer.written, "") {
            match value {
                Value::Array(entries) => {
                    lines.extend(entries.iter().map(|entry| format!("{key} += {entry}  [{}]", layer.name)))
                }
                _ if !decided.insert(key.clone()) => {}
                _ if is_masked(&key) => lines.push(format!("{key} = [masked]  [{}]", layer.name)),
                _ => lines.push(format!("{key} = {value}  [{}]", layer.name)),
            }
        }
    }
    lines
}

fn is_masked(key: &str) -> bool {
    key == "apiKeyHelper" || key.strip_prefix("env.").is_some_and(holds_secret)
}

fn leaves<'a>(fields: &'a ExtraFields, prefix: &str) -> Vec<(String, &'a Value)> {
    let of_field = |(key, value): (&String, &'a Value)| match value {
        Value::Object(inner) => leaves(inner, &format!("{prefix}{key}.")),
        _ => vec![(format!("{prefix}{key}"), value)],
    };
    fields.iter().flat_map(of_field).collect()
}
