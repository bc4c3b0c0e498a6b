//! The commands that only print.

use std::{io::Write, path::PathBuf};

use agent_headless::{defuse, defuse_json};
use agent_runtime::{Builder, Environment, Options, SessionInfo, SetupError};
use serde_json::json;

use crate::{
    args::{ReportArgs, ReportFormat},
    exit, progress, stderr,
};

pub(crate) fn version() -> Result<u8, SetupError> {
    Ok(print(&format!("{} (agent {})\n", agent_headless::PROTOCOL_VERSION, env!("CARGO_PKG_VERSION"))))
}

pub(crate) async fn config(options: Options) -> Result<u8, SetupError> {
    Ok(print(&Builder::new(".", Environment::of_process()).options(options).describe().await?))
}

pub(crate) async fn check(options: Options) -> Result<u8, SetupError> {
    let check = Builder::new(".", Environment::of_process()).options(options).check_provider().await?;
    let code = print(&check.report);
    Ok(if check.works { code } else { exit::FAILURE })
}

pub(crate) async fn report(args: ReportArgs) -> Result<u8, SetupError> {
    let mut builder = Builder::new(".", Environment::of_process());
    builder.options_mut().session_dir = args.session_dir;
    let session = match args.session {
        Some(folder) if crate::batch::reports::names_batch(&folder, &builder).await => {
            return crate::batch::reports::report(folder.as_ref(), args.format);
        }
        Some(session) => session,
        None => {
            let newest = builder.clone().sessions().await?.into_iter().next();
            newest.ok_or_else(|| SetupError::new("the session", "this folder has none yet"))?.id.to_string()
        }
    };
    Ok(print(&match args.format {
        ReportFormat::Markdown => builder.report(&session).await?.markdown(),
        ReportFormat::Html => builder.report(&session).await?.html(),
        ReportFormat::Atif => {
            let document = builder.trajectory(&session).await?.into_json();
            let document = document.ok_or_else(|| SetupError::new("the session", "it has no messages"))?;
            defuse_json(&format!("{document:#}\n")).into_owned()
        }
    }))
}

pub(crate) async fn sessions(session_dir: Option<PathBuf>, as_json: bool) -> Result<u8, SetupError> {
    let mut builder = Builder::new(".", Environment::of_process());
    builder.options_mut().session_dir = session_dir;
    let sessions = builder.sessions().await?;
    if sessions.is_empty() && !as_json {
        stderr::print("this folder has no sessions");
    }
    let row = if as_json { json_row } else { text_row };
    Ok(print(&sessions.iter().map(|session| row(session) + "\n").collect::<String>()))
}

fn text_row(session: &SessionInfo) -> String {
    let cost = session.cost.map_or("unknown".to_owned(), |cost| cost.to_string());
    let name = session.name.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
    let title = stderr::sanitize(&(name + session.first_prompt.as_deref().unwrap_or_default()));
    let outcome = stderr::sanitize(session.outcome.as_deref().unwrap_or("no outcome"));
    format!(
        "{}  {}  {cost:>9}  {outcome:<17.40}  {title:.80}",
        session.id,
        session.modified.strftime("%Y-%m-%d %H:%M UTC")
    )
}

fn json_row(session: &SessionInfo) -> String {
    let row = json!({
        "session_id": session.id,
        "name": session.name,
        "modified": session.modified,
        "total_cost_usd": session.cost.map(|cost| cost.dollars()),
        "terminal_reason": session.outcome,
        "first_prompt": session.first_prompt,
        "path": session.path.to_string_lossy(),
    });
    defuse_json(&row.to_string()).into_owned()
}

pub(crate) fn print(text: &str) -> u8 {
    let text = if progress::runner_reads_stdout() { defuse(text) } else { text.into() };
    let mut stdout = std::io::stdout().lock();
    if stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).is_ok() { exit::SUCCESS } else { exit::FAILURE }
}
