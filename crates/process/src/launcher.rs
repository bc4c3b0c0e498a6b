use crate::{
    Capture, Child, Command, Error, Output, Pipes, Progress, Running, Sandbox, Standby, orphans,
    registry::{ProcessRegistry, TAG_VARIABLE},
};
use rustix::fs::{Access, Mode, OFlags};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

/// Where programs are looked for when the child has no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The least time that a program has to start, however short its timeout.
const START_GRACE: Duration = Duration::from_secs(5);
const SHUTDOWN_WAIT: Duration = Duration::from_secs(2);
/// A sandbox's folders are searched at its end, which takes longer in a large tree.
const SANDBOX_SHUTDOWN_WAIT: Duration = Duration::from_secs(60);

/// Starts child processes and owns them: [`shutdown`](Self::shutdown), or dropping the last clone, kills all that are
/// left. Cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("Launcher")]
pub struct Launcher {
    environment: Arc<BTreeMap<OsString, OsString>>,
    /// Variables that are set or unset in mid-run, on top of `environment`.
    exports: Arc<parking_lot::Mutex<BTreeMap<OsString, Option<OsString>>>>,
    sandbox: Option<Sandbox>,
    owner: Arc<ShutdownOnDrop>,
}

/// Kills every child on drop. Children hold the registry but not this guard, so they cannot keep themselves alive.
struct ShutdownOnDrop(Arc<ProcessRegistry>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        if !self.0.keeps {
            self.0.shut_down();
        }
    }
}

impl Launcher {
    /// Creates a launcher whose children get these variables, and none from this process.
    pub fn new(environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        let variables = environment.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self {
            environment: Arc::new(variables.collect()),
            exports: Arc::default(),
            sandbox: None,
            owner: Arc::new(ShutdownOnDrop(Arc::new(ProcessRegistry::new()))),
        }
    }

    /// A clone whose children run in this sandbox. This launcher's own stay as they are; a shutdown ends both.
    /// The clone's variables name the sandbox's temporary folder, home and proxy.
    #[must_use]
    pub fn sandboxed(&self, sandbox: Sandbox) -> Self {
        self.owner.0.add_sandbox(sandbox.clone());
        let mut environment = BTreeMap::clone(&self.environment);
        sandbox.adapt(&mut environment);
        Self { sandbox: Some(sandbox), environment: Arc::new(environment), ..self.subshell() }
    }

    /// A clone whose [exports](Self::export) reach only it and its own clones.
    #[must_use]
    pub fn subshell(&self) -> Self {
        Self { exports: Arc::default(), ..self.clone() }
    }

    /// Sets a variable for the children that start from now on, or with `None` unsets it.
    pub fn export(&self, name: impl Into<OsString>, value: Option<OsString>) {
        self.exports.lock().insert(name.into(), value);
    }

    /// The [exported](Self::export) variables that are set, where name and value are text.
    pub fn exported(&self) -> Vec<(String, String)> {
        let exports = self.exports.lock();
        let text = |(name, value): (&OsString, &Option<OsString>)| {
            Some((name.to_str()?.to_owned(), value.as_ref()?.to_str()?.to_owned()))
        };
        exports.iter().filter_map(text).collect()
    }

    /// Whether a variable has been [exported](Self::export).
    pub fn has_exports(&self) -> bool {
        !self.exports.lock().is_empty()
    }

    /// A launcher with the same variables and no sandbox, whose processes outlive it, this launcher and the
    /// [`Guard`](crate::Guard). A command that is dropped while it runs is still killed, unless it was
    /// [released](Self::release).
    #[must_use]
    pub fn keeping_processes(&self) -> Self {
        let owner = Arc::new(ShutdownOnDrop(Arc::new(ProcessRegistry::keeping())));
        Self { sandbox: None, owner, ..self.clone() }
    }

    /// Whether this came from [`keeping_processes`](Self::keeping_processes).
    pub fn keeps_processes(&self) -> bool {
        self.owner.0.keeps
    }

    /// Lets a command, or what it left running, go on unwatched. A `cat` copies its further standard output to `log`,
    /// since a pipe without a reader would kill it.
    pub async fn release(&self, running: Running, log: std::fs::File) -> io::Result<()> {
        let Some(output) = running.disown() else { return Ok(()) };
        let (launcher, output) = (self.clone(), output.into_owned_fd()?);
        let start = move || {
            let mut cat = std::process::Command::new(launcher.locate(&Command::new("cat")).map_err(io::Error::other)?);
            detach(cat.env_clear().current_dir("/").stdin(output).stdout(log).stderr(Stdio::null()));
            let id = tokio::process::Command::from(cat).spawn()?.id();
            id.and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()))
                .into_iter()
                .for_each(crate::guard::exempt);
            Ok(())
        };
        tokio::task::spawn_blocking(start).await?
    }

    /// Whether children can be started with this program name. Blocks.
    pub fn has_program(&self, name: &str) -> bool {
        self.locate(&Command::new(name)).is_ok()
    }

    /// A command that runs this script in bash, or in `/bin/sh` where there is no bash.
    pub fn script(&self, script: impl Into<OsString>) -> Command {
        Command::new(if self.has_program("bash") { "bash" } else { "/bin/sh" }).args(["-c", "--"]).arg(script)
    }

    /// The sandbox that children run in, if there is one.
    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.sandbox.as_ref()
    }

    /// The value that children get for a variable.
    pub fn variable(&self, name: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.environment.get(name.as_ref()).map(OsString::as_os_str)
    }

    /// Runs a command to its end. Dropping the future kills it.
    ///
    /// Returns within 100 ms of the program's exit, whatever still holds its output. Processes
    /// that it left behind live on until shutdown; a timeout or cancellation ends them at once.
    pub async fn run(&self, command: Command) -> Result<Output, Error> {
        let mut stdout = Capture::new(command.output_limit);
        let mut stderr = Capture::new(command.output_limit);
        let mut running = self.start(command).await?;
        loop {
            match running.next().await? {
                Progress::Stdout(bytes) => stdout.push(bytes),
                Progress::Stderr(bytes) => stderr.push(bytes),
                Progress::Finished(exit) => return Ok(Output { exit, stdout, stderr }),
            }
        }
    }

    /// Like [`run`](Self::run), but the caller takes the output as it comes.
    pub async fn start(&self, mut command: Command) -> Result<Running, Error> {
        let stdin = match (&command.stdin, command.inherits_stdin) {
            (Some(_), _) => Stdio::piped(),
            (None, true) => Stdio::inherit(),
            (None, false) => Stdio::null(),
        };
        let input = command.stdin.take();
        Ok(Running::new(self.launch(&command, stdin).await?.0, Command { stdin: input, ..command }))
    }

    /// Starts a program that does nothing before it has read its input, which [`Standby::start`] gives it later.
    pub async fn standby(&self, command: &Command) -> Result<Standby, Error> {
        let (child, version) = self.launch(command, Stdio::piped()).await?;
        Ok(Standby::new(child, self.sandbox.clone().zip(version)))
    }

    /// Starts a long-lived server. The command's input, timeout, token and limit do not apply.
    pub async fn spawn(&self, command: Command) -> Result<(Child, Pipes), Error> {
        let (mut child, _) = self.launch(&command, Stdio::piped()).await?;
        let process = child.process();
        let pipes = Pipes {
            stdin: process.stdin.take().expect("stdin is piped"),
            stdout: process.stdout.take().expect("stdout is piped"),
            stderr: process.stderr.take().expect("stderr is piped"),
        };
        Ok((child, pipes))
    }

    /// Kills every process that this launcher or a clone started, and refuses to start more.
    /// On Linux that includes those that left their group, parent and environment.
    pub async fn shutdown(&self) {
        let wait = if self.owner.0.sandboxes().is_empty() { SHUTDOWN_WAIT } else { SANDBOX_SHUTDOWN_WAIT };
        self.kill(ProcessRegistry::shut_down, wait).await;
    }

    /// What the user should know after [`shutdown`](Self::shutdown): the hosts that sandboxes refused, and the git
    /// hooks and settings that they restored.
    pub fn shutdown_notices(&self) -> Vec<String> {
        self.owner.0.sandboxes().iter().flat_map(Sandbox::notices).collect()
    }

    /// Kills the processes that commands left running when they exited. Running commands and servers keep theirs.
    pub async fn kill_leftovers(&self) {
        self.kill(ProcessRegistry::kill_leftovers, SHUTDOWN_WAIT).await;
    }

    async fn kill(&self, kill: fn(&ProcessRegistry), wait: Duration) {
        let registry = self.owner.0.clone();
        // Reading about a process that is stuck in the kernel can get stuck too.
        let _ = tokio::time::timeout(wait, tokio::task::spawn_blocking(move || kill(&registry))).await;
    }

    /// Starts a child off the runtime's threads and with a timeout, since a start can hang on a dead mount.
    /// Also returns the version of the sandbox's rules that it got.
    async fn launch(&self, command: &Command, stdin: Stdio) -> Result<(Child, Option<u64>), Error> {
        let (launcher, own) = (self.clone(), command.clone());
        let launching = tokio::task::spawn_blocking(move || launcher.launch_blocking(&own, stdin));
        let launched = tokio::time::timeout(command.timeout.max(START_GRACE), launching).await;
        let launched = launched.map_err(io::Error::from).and_then(|joined| Ok(joined?));
        launched.map_err(|cause| Error::Start { program: command.program.display().to_string(), cause })?
    }

    fn launch_blocking(&self, command: &Command, stdin: Stdio) -> Result<(Child, Option<u64>), Error> {
        let registry = &self.owner.0;
        let tag = registry.next_tag().ok_or(Error::ShutDown)?;
        let mut process = std::process::Command::new(self.locate(command)?);
        process.arg0(&command.program).args(&command.args);
        process.env_clear().envs(self.environment.iter());
        for (name, value) in self.exports.lock().clone().into_iter().chain(command.env.iter().cloned()) {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        // The tags of an outer launcher stay, so that it can end what an inner one started.
        let mut tags = self.variable(TAG_VARIABLE).unwrap_or_default().to_owned();
        tags.push(tag.text());
        process.env(TAG_VARIABLE, tags);
        if let Some(cwd) = &command.cwd {
            process.current_dir(cwd);
        }
        process.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        detach(&mut process);

        let confined = self.sandbox.as_ref().map(|sandbox| sandbox.confine(&mut process)).transpose();
        let _starting = orphans::starting();
        match confined.and_then(|version| Ok((tokio::process::Command::from(process).spawn()?, version))) {
            Ok((process, version)) => Ok((Child::new(process, tag, registry.clone()), version)),
            Err(cause) => Err(match &command.cwd {
                Some(cwd) if !cwd.is_dir() => Error::NoFolder(cwd.clone()),
                _ => Error::Start { program: command.program.display().to_string(), cause },
            }),
        }
    }

    /// Looks a program up in `PATH`. Left to itself, std would use `fork` and not the faster `posix_spawn`. Relative
    /// entries are skipped, so that a checkout cannot supply its own `git`.
    fn locate(&self, command: &Command) -> Result<PathBuf, Error> {
        if let Some((below, home)) = Path::new(&command.program).strip_prefix("~").ok().zip(self.variable("HOME")) {
            return Ok(Path::new(home).join(below));
        }
        if command.program.as_encoded_bytes().contains(&b'/') {
            return Ok(command.program.clone().into());
        }
        let path = match command.env.iter().rfind(|(name, _)| name == "PATH") {
            Some((_, value)) => value.as_deref(),
            None => self.variable("PATH"),
        };
        std::env::split_paths(path.unwrap_or(DEFAULT_PATH.as_ref()))
            .filter(|folder| folder.is_absolute())
            .map(|folder| folder.join(&command.program))
            .find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
            .ok_or_else(|| Error::NotFound(command.program.display().to_string()))
    }
}

/// Gives the child a process group of its own and no terminal to ask for a password on.
/// A new session costs a fork, so it is made only when there is a terminal to lose.
#[allow(unsafe_code)]
fn detach(process: &mut std::process::Command) {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if rustix::fs::open("/dev/tty", flags, Mode::empty()).is_err() {
        process.process_group(0);
        return;
    }
    // SAFETY: between fork and exec the closure makes one system call, and neither
    // allocates nor takes a lock.
    unsafe {
        process.pre_exec(|| Ok(rustix::process::setsid().map(drop)?));
    }
}
