//! What `agent config` prints.

use std::{collections::HashSet, fmt::Write, sync::Arc, time::Instant};

use agent_core::{message::ExtraFields, off_thread};
use agent_transport::Client;
use serde_json::Value;

use crate::{SetupError, config::Config, secrets::holds_secret, sources::Sources};

pub(crate) async fn describe(sources: Arc<Sources>) -> Result<String, SetupError> {
    let config = Config::resolve(sources.clone(), Instant::now()).await?;
    let client = config.network.build().await?;
    off_thread(move || render(&sources, config, &client)).await
}

fn render(sources: &Sources, config: Config, client: &Client) -> Result<String, SetupError> {
    let run = run_rows(sources, &config, client).into_iter().map(|(name, value)| format!("{name}: {value}"));
    let mut ignored: Vec<_> = config.ignored.iter().map(ToString::to_string).collect();
    ignored.extend_from_slice(&config.project.notices);
    // Building the policy and the hooks checks their rules, and runs nothing.
    let policy = config.permissions.build(&sources.temp_folder(), None, &mut ignored)?;
    config.hooks.build(&config.project, &policy, config.launcher, &mut ignored)?;
    #[cfg(feature = "mcp")]
    let servers = config.mcp.declared.lines();
    #[cfg(not(feature = "mcp"))]
    let servers = Vec::new();

    let mut text = String::new();
    let sections =
        [("Run", run.collect()), ("Settings", setting_lines(sources)), ("MCP servers", servers), ("Ignored", ignored)];
    for (title, lines) in sections {
        let lines = if lines.is_empty() { vec!["(none)".to_owned()] } else { lines };
        let _ = writeln!(text, "{title}");
        lines.iter().for_each(|line| text.extend(["  ", &line.replace(char::is_control, " "), "\n"]));
    }
    Ok(sources.secrets.mask(&text).into_owned())
}

fn run_rows(sources: &Sources, config: &Config, client: &Client) -> Vec<(&'static str, String)> {
    let (models, selection) = (&config.models, &config.models.selection);
    let mut rows = vec![
        ("folder", sources.paths.root.display().to_string()),
        ("checkout", if sources.trusted { "trusted" } else { "not trusted" }.to_owned()),
        ("model", format!("{} ({})", models.catalog.resolve(&selection.model), selection.chosen_by)),
        ("fallbacks", if selection.fallbacks.is_empty() { "none".to_owned() } else { selection.fallbacks.join(", ") }),
        ("effort", config.engine.settings.effort.map_or("the model's default".to_owned(), |effort| effort.to_string())),
        ("permission mode", config.permissions.mode.to_string()),
        ("sandbox", config.sandbox.as_ref().map_or("none", |sandbox| sandbox.mode.name()).to_owned()),
        ("provider", selection.provider.name().to_owned()),
    ];
    match models.connect(client) {
        Ok(connection) => {
            let proxy = connection.url.parse().ok().and_then(|url| client.proxy_for(&url));
            rows.push(("endpoint", connection.url));
            rows.push(("credential", connection.credential_source.to_owned()));
            rows.push(("proxy", proxy.unwrap_or_else(|| "none".to_owned())));
        }
        Err(error) => rows.push(("credential", format!("not usable ({error})"))),
    }
    rows.push(("sessions", config.session.folder().map_or("not saved".to_owned(), |path| path.display().to_string())));
    rows
}

/// Every entry of every list, and the strongest of each single value.
fn setting_lines(sources: &Sources) -> Vec<String> {
    let by_flag = [("allow", &sources.options.allowed_tools), ("deny", &sources.options.disallowed_tools)];
    let rules =
        by_flag.into_iter().flat_map(|(kind, rules)| rules.iter().map(move |rule| (kind, Value::from(rule.as_str()))));
    let mut lines: Vec<_> = rules.map(|(kind, rule)| format!("permissions.{kind} += {rule}  [flags]")).collect();
    let mut decided = HashSet::new();
    for layer in &sources.layers {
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
