//! A subagent's own git worktree. It lies in the temporary folder, and its work ends up on a branch.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use agent_context::repository_top;
use agent_core::{Scope, off_thread, permission::escape_rule_content, tool::names::EDIT};
use agent_permissions::{Policy, RuleError};
use agent_process::{Command, Launcher, git};
use tokio::sync::Mutex;

use crate::project::glob_below;

const TIMEOUT: Duration = Duration::from_secs(600);
/// Settings under which a commit needs no identity or key, and starts no maintenance.
const COMMIT_SETTINGS: [&str; 5] =
    ["user.name=agent", "user.email=agent@localhost", "commit.gpgSign=false", "gc.auto=0", "maintenance.auto=false"];

/// Git fails if it lists the worktrees while another is half made.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

pub(super) struct Worktree {
    /// The subagent's working folder, which is where its parent's is in the repository.
    pub root: PathBuf,
    top: PathBuf,
    /// The top of the parent's checkout.
    main: PathBuf,
    branch: String,
    base: String,
    /// Runs git, inside the sandbox if there is one.
    launcher: Launcher,
}

impl Worktree {
    /// Makes a worktree of the last commit of the scope's repository. The error says why there is none.
    pub(super) async fn create(
        launcher: &Launcher,
        id: &str,
        trusts_filters: bool,
        scope: &Scope,
    ) -> Result<Self, String> {
        let main = repository_top(&scope.root).ok_or("the working folder is in no git repository")?.to_owned();
        let base = run(launcher, git::command(&main).args(["rev-parse", "--verify", "HEAD"])).await?;
        if !trusts_filters && launcher.sandbox().is_none() {
            let keys =
                run(launcher, git::command(&main).args(["config", "--list", "--name-only", "--show-scope"])).await?;
            if keys.lines().any(|key| key.starts_with("local\tfilter.") || key.starts_with("worktree\tfilter.")) {
                return Err("the checkout's git configuration names a filter, which needs --trust-project".to_owned());
            }
        }
        let named = launcher.variable("TMPDIR").map(Path::new).filter(|folder| folder.is_dir());
        let temp =
            launcher.sandbox().map(|sandbox| sandbox.temp_folder()).or(named).unwrap_or("/tmp".as_ref()).to_owned();
        let top = off_thread(move || tempfile::TempDir::with_prefix_in("agent-worktree-", temp.canonicalize()?)).await;
        let top = top.map_err(|error| format!("the temporary folder cannot be written: {error}"))?;

        let branch = format!("agent-{id}");
        let add = git::command(&main).args(["worktree", "add", "--quiet", "-b", &branch]).arg(top.path()).arg(&base);
        let guard = ONE_AT_A_TIME.lock().await;
        if let Err(why) = run(launcher, add.cancel_on(scope.cancel.clone())).await {
            let _ = run(launcher, delete_branch(&main, &branch, &base)).await;
            return Err(why);
        }
        drop(guard);
        let top = top.keep();
        let root: PathBuf = top.join(scope.root.strip_prefix(&main).unwrap_or("".as_ref())).components().collect();
        // The parent's folder may hold nothing that is committed. If it cannot be made, the first tool call says so.
        let _ = std::fs::create_dir_all(&root);
        Ok(Self { root, top, main, branch, base, launcher: launcher.clone() })
    }

    /// The parent's policy for work here. The main checkout cannot be edited, except for an agent's memory.
    pub(super) fn policy(&self, parent: &Policy) -> Result<Policy, RuleError> {
        let rule = |sign, folder, glob| format!("{EDIT}({sign}/{})", escape_rule_content(&glob_below(folder, glob)));
        let rules = [
            rule("", &self.main, "**"),
            rule("!", &self.main, "**/.claude/agent-memory*/**"),
            rule("!", &self.top, "**"),
        ];
        parent.in_worktree(&self.main, &self.top).narrowed(rules, None, "the subagent's isolation")
    }

    /// Commits what the subagent has left, and removes the worktree. Says where its work is in notices, and returns them.
    pub(super) async fn close(self, agent: &str, scope: &Scope) -> Vec<String> {
        let mut notes = Vec::new();
        let mut tell = async |note: String| {
            notes.push(note.clone());
            scope.events.notice(note).await;
        };
        let on_branch = |branch: &str| {
            format!("The changes of the agent {agent} are on the branch {branch}; `git merge {branch}` brings them in.")
        };
        let closing = async {
            let saved = self.save(agent).await?;
            // Told before the removal, which may fail, or outlast a subagent that is being stopped.
            if let Some(branch) = &saved {
                tell(on_branch(branch)).await;
            }
            let _guard = ONE_AT_A_TIME.lock().await;
            run(&self.launcher, git::command(&self.main).args(["worktree", "remove"]).arg(&self.top)).await?;
            let was_used = run(&self.launcher, delete_branch(&self.main, &self.branch, &self.base)).await.is_err();
            Ok::<_, String>(was_used && saved.is_none())
        };
        match closing.await {
            Ok(false) => {}
            Ok(true) => tell(on_branch(&self.branch)).await,
            Err(why) => {
                tell(format!("The worktree of the agent {agent} is kept at {}: {why}", self.top.display())).await
            }
        }
        notes
    }

    /// Gives the branch that is checked out, unless it is still at the start.
    async fn save(&self, agent: &str) -> Result<Option<String>, String> {
        let here = |arguments: &[&str]| run(&self.launcher, git::command(&self.top).args(arguments.to_vec()));
        here(&["add", "--all"]).await?;
        if !here(&["diff", "--cached", "--name-only", "--no-renames"]).await?.is_empty() {
            let (settings, message) =
                (COMMIT_SETTINGS.map(|setting| ["-c", setting]), format!("Work of the agent {agent}"));
            here(&[settings.as_flattened(), &["commit", "--quiet", "--message", &message]].concat()).await?;
        }
        // The subagent may have moved to another branch, or to none.
        let (head, mut branch) = (here(&["rev-parse", "HEAD"]).await?, here(&["branch", "--show-current"]).await?);
        if branch.is_empty() && head != self.base {
            branch = format!("{}-detached", self.branch);
            here(&["branch", &branch]).await?;
        }
        Ok((head != self.base).then_some(branch))
    }
}

/// Deletes a branch only if it is still at this commit.
fn delete_branch(repository: &Path, branch: &str, commit: &str) -> Command {
    git::command(repository).args(["update-ref", "-d", &format!("refs/heads/{branch}"), commit])
}

async fn run(launcher: &Launcher, git: Command) -> Result<String, String> {
    let output = launcher.run(git.timeout(TIMEOUT)).await.map_err(|error| error.to_string())?;
    if !output.exit.success() {
        return Err(format!("git {}: {:.1000}", output.exit, output.stderr.text().trim()));
    }
    Ok(output.stdout.text().trim().to_owned())
}
