//! A run's work: its patch is exact, and its session brings it back.

mod exact;
mod older;
mod random;
mod resume;
mod size;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use agent_testkit::{Answer, Server, call, hang, say};
use serde_json::json;

use crate::support::{Agent, Project, Run, Signal};

const COMMIT: &str = "git add -A; git commit -qm more";
const ROT13: &str = "git config filter.r.clean 'tr a-z n-za-m'; git config filter.r.smudge 'tr a-z n-za-m'";
/// Leaves no trace of the files as they were.
const PRUNE: &str = "git add -A; git checkout -q --orphan new$$; git commit -qm new --allow-empty; \
    git for-each-ref --format='delete %(refname)' | grep -v new$$ | git update-ref --stdin; \
    git reflog expire --expire=now --all; git gc -q --prune=now";

/// A project with a named session, a patch file and a copy of its starting tree.
struct Job {
    project: Project,
}

/// Each file's kind and content, by its path. Nothing of `.git` is in it.
type Files = BTreeMap<PathBuf, (&'static str, String)>;

fn bash(command: &str) -> Answer {
    call("Bash", json!({"command": command}))
}

fn files(top: &Path) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in
            fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
        {
            let (file, name) = (path.symlink_metadata().unwrap(), path.strip_prefix(top).unwrap().to_owned());
            if file.is_dir() {
                folders.push(path);
            } else if file.is_symlink() {
                files.insert(name, ("link", fs::read_link(path).unwrap().display().to_string()));
            } else {
                let kind = if file.permissions().mode() & 0o100 == 0 { "file" } else { "program" };
                files.insert(name, (kind, fs::read(path).unwrap().into_iter().map(char::from).collect()));
            }
        }
    }
    files
}

#[track_caller]
fn assert_same(actual: &Files, expected: &Files, story: &str) {
    let differing = actual.keys().chain(expected.keys()).find(|name| actual.get(*name) != expected.get(*name));
    if let Some(name) = differing {
        let [actual, expected] = [actual, expected].map(|side| format!("{:?}", side.get(name)));
        panic!("{} is {actual:.500}, and should be {expected:.500}\n{story}", name.display());
    }
}

impl Job {
    fn new(setup: &str) -> Self {
        let job = Self { project: Project::new() };
        job.project.write_home(".gitconfig", "[user]\nname = a\nemail = a@b.c\n");
        job.project.git(&["config", "--global", "protocol.file.allow", "always"]);
        job.project.git(&["config", "maintenance.auto", "false"]);
        // Git does not trust its index for a file as young as the index.
        let age = "find . -name .git -prune -o -type f -exec touch -t 202001010000 {} +; git status >/dev/null";
        job.sh(&format!("{setup}\n{age}; cp -pPR . ../outside/start"));
        job
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let output = self.project.command("bash").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    }

    fn patch_file(&self) -> PathBuf {
        self.project.outside("change.patch")
    }

    fn patch(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.patch_file()).unwrap()).into_owned()
    }

    fn session(&self) -> PathBuf {
        let files = fs::read_dir(self.project.outside("sessions")).unwrap().map(|entry| entry.unwrap().path());
        files.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "jsonl")).unwrap()
    }

    fn agent<'a>(&self, server: &'a Server) -> Agent<'a> {
        let agent = self.project.agent(server).prompt("Go").json().allow_all().args(["--session", "job"]);
        agent.args(["--session-dir", "../outside/sessions", "--patch"]).arg(self.patch_file())
    }

    /// One run, with a round for each command.
    fn run(&self, commands: &[&str]) -> Run {
        self.agent(&script(commands, say("Done."))).run()
    }

    /// Kills the run once these rounds are over.
    fn kill_after(&self, commands: &[&str]) {
        let server = script(commands, hang());
        let mut running = self.agent(&server).spawn();
        server.wait_for_request(commands.len());
        running.signal(Signal::KILL);
        running.wait();
    }

    /// Kills the run in one more round, which has run the command `last`.
    fn kill_during(&self, commands: &[&str], last: &str) {
        let pid = self.project.outside("pid");
        let server = script(commands, bash(&format!("{last}\necho $$ > {}; sleep 60", pid.display())));
        let mut running = self.agent(&server).spawn();
        self.project.wait_for_pid(&pid);
        running.signal(Signal::KILL);
        running.wait();
        fs::remove_file(pid).unwrap();
    }

    /// What a retried job finds: the starting tree, the session's file, and nothing else.
    fn check_out_afresh(&self) {
        self.sh("cd ..; rm -rf project outside/sessions/*/ outside/change.patch; cp -pPR outside/start project");
    }

    fn files(&self) -> Files {
        files(&self.project.root())
    }

    /// The starting tree, once real git has applied the patch to it.
    #[track_caller]
    fn patched(&self) -> Files {
        self.sh("cd ../outside; rm -rf twin; cp -pPR start twin; cd twin; test ! -s ../change.patch || git apply ../change.patch");
        files(&self.project.outside("twin"))
    }

    #[track_caller]
    fn assert_exact(&self) {
        assert_same(&self.patched(), &self.files(), &format!("{:.3000}", self.patch()));
    }
}

fn script(commands: &[&str], last: Answer) -> Server {
    Server::start(commands.iter().map(|command| bash(command)).chain([last]).collect::<Vec<_>>())
}
