//! The git snapshot. It takes no lock, writes nothing, and runs no program that a configuration names.

mod repository;

use std::{path::Path, time::Duration};

use agent_core::{Scope, off_thread};
use agent_process::{Command, Exit, Launcher, Output, git};
use tokio::time::{Instant, timeout};

pub use self::repository::common_folder;
pub use self::repository::current_branch;
use self::repository::{Repository, Settings};
use crate::markdown::one_line;

const MAX_STATUS_CHARACTERS: usize = 2_000;
const MAX_LINE_CHARACTERS: usize = 200;
const MAX_OUTPUT_BYTES: usize = 64 * 1024;

/// Describes the repository that holds `root`, as far as the time allows.
pub(crate) async fn snapshot(root: &Path, launcher: &Launcher, limit: Duration, scope: &Scope) -> Option<String> {
    let started = Instant::now();
    let find = off_thread({
        let (root, launcher) = (root.to_path_buf(), launcher.clone());
        move || Repository::find(&root, &launcher)
    });
    let repository = timeout(limit, find).await.ok()??;
    let git = Git { launcher, top: &repository.top, started, limit, scope };
    let status = async {
        let settings = match &repository.settings {
            Some(settings) => settings.clone(),
            None => git.settings().await?,
        };
        Some((git.status(&settings.filters).await, settings.user))
    };
    let (status, commits) = tokio::join!(status, git.commits());
    let (status, user) = status.unwrap_or_default();
    if (status.is_none() || commits.is_none()) && started.elapsed() >= limit {
        scope.events.notice(format!("The git snapshot is partial: git took longer than {limit:?}.")).await;
    }

    let (header, changes) = status.as_deref().and_then(|status| status.split_once('\n')).unzip();
    let branch = header.and_then(|header| header.trim_start_matches("## ").split("...").next());
    let mut text = "Git snapshot from the start of this conversation; it is not updated.".to_owned();
    let top = repository.top.to_string_lossy();
    let facts = [
        ("Repository (status paths start here)", (repository.top != root).then_some(&*top)),
        ("Branch", repository.branch.as_deref().or(branch)),
        ("Main branch", repository.main_branch.as_deref()),
        ("User", user.as_deref()),
    ];
    for (name, value) in facts {
        text.extend(value.map(|value| format!("\n{name}: {}", one_line(value, MAX_LINE_CHARACTERS))));
    }
    text += &match changes.map(str::trim_end) {
        None => "\nStatus: unknown".to_owned(),
        Some("") => "\nStatus: clean".to_owned(),
        Some(changes) => format!("\nStatus:\n{}", cut(changes)),
    };
    if let Some(commits) = commits.filter(|commits| !commits.is_empty()) {
        text += "\nLatest commits:";
        text.extend(commits.lines().map(|commit| format!("\n{}", one_line(commit, MAX_LINE_CHARACTERS))));
    }
    Some(text)
}

fn cut(changes: &str) -> String {
    let Some((end, _)) = changes.char_indices().nth(MAX_STATUS_CHARACTERS) else { return changes.to_owned() };
    let whole_lines = changes[..end].rsplit_once('\n').map_or(&changes[..end], |(lines, _)| lines);
    format!("{whole_lines}\n[cut; run git status for the rest]")
}

struct Git<'a> {
    launcher: &'a Launcher,
    top: &'a Path,
    started: Instant,
    limit: Duration,
    scope: &'a Scope,
}

impl Git<'_> {
    /// Asks git for its settings. `None` if a filter has a name that `-c` cannot take, and so cannot be switched off.
    async fn settings(&self) -> Option<Settings> {
        let output =
            self.run(self.command().args(["config", "-z", "--get-regexp", r"^(filter\.|user\.name$)"])).await?;
        if !matches!(output.exit, Exit::Code(0 | 1)) || output.stdout.omitted() > 0 {
            return None;
        }
        let mut settings = Settings::default();
        for entry in output.stdout.text().split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            match key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.')) {
                Some((name, _)) if name.contains(['=', char::REPLACEMENT_CHARACTER]) => return None,
                Some((name, _)) => settings.filters.push(name.to_owned()),
                None if key == "user.name" => settings.user = Some(value.to_owned()),
                None => {}
            }
        }
        settings.filters.dedup();
        Some(settings)
    }

    async fn status(&self, filters: &[String]) -> Option<String> {
        let mut command = self.command();
        for name in filters {
            for setting in ["clean=", "process=", "required=false"] {
                command = command.arg("-c").arg(format!("filter.{name}.{setting}"));
            }
        }
        // Looking inside a submodule would run git again, under a configuration that we have not seen.
        let options = ["--porcelain", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty"];
        self.text(command.arg("status").args(options)).await
    }

    async fn commits(&self) -> Option<String> {
        let options = ["-5", "--format=%h %s", "--no-show-signature", "--no-color", "--encoding=UTF-8", "HEAD", "--"];
        self.text(self.command().arg("log").args(options)).await
    }

    fn command(&self) -> Command {
        git::command(self.top)
            .arg("--work-tree=.")
            .env("GIT_CEILING_DIRECTORIES", self.top.parent().unwrap_or(self.top))
            .timeout(self.limit.saturating_sub(self.started.elapsed()))
            .cancel_on(self.scope.cancel.clone())
            .output_limit(MAX_OUTPUT_BYTES)
    }

    async fn text(&self, command: Command) -> Option<String> {
        self.run(command).await.filter(|output| output.exit.success()).map(|output| output.stdout.text())
    }

    async fn run(&self, command: Command) -> Option<Output> {
        let output = self.launcher.run(command).await.inspect_err(|error| tracing::debug!(%error, "no git")).ok()?;
        if !output.exit.success() {
            tracing::debug!(exit = %output.exit, stderr = output.stderr.text(), "git gave no answer");
        }
        Some(output)
    }
}
