use std::{
    io::{BufRead, BufReader, Read, Write},
    iter,
    process::{Child, ChildStdin},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use agent_testkit::Server;
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::{
    Run,
    wait::{PATIENCE, poll, to_pid},
};

/// How long a run that is dropped gets to end its own children.
const GRACE: Duration = Duration::from_secs(5);

/// The binary while it runs. Dropping this ends it.
pub(crate) struct Running<'a> {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Capture,
    stderr: Capture,
    server: &'a Server,
}

/// The lines of a pipe, read by a thread so that the writer never blocks.
struct Capture {
    lines: Receiver<Vec<u8>>,
    seen: String,
}

impl Capture {
    fn new(pipe: Option<impl Read + Send + 'static>) -> Self {
        let (sender, lines) = mpsc::channel();
        if let Some(mut pipe) = pipe.map(BufReader::new) {
            thread::spawn(move || {
                let mut line = Vec::new();
                while pipe.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
                    let _ = sender.send(std::mem::take(&mut line));
                }
            });
        }
        Self { lines, seen: String::new() }
    }

    /// `None` at the end of the pipe.
    fn next(&mut self) -> Option<String> {
        let line = match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => String::from_utf8_lossy(&line).into_owned(),
            Err(RecvTimeoutError::Disconnected) => return None,
            Err(RecvTimeoutError::Timeout) => panic!("a pipe stayed open and silent after:\n{}", self.seen),
        };
        self.seen.push_str(&line);
        Some(line)
    }

    fn finish(&mut self) -> String {
        while self.next().is_some() {}
        self.seen.clone()
    }
}

impl<'a> Running<'a> {
    pub(super) fn new(mut child: Child, server: &'a Server, input: Option<Vec<u8>>) -> Self {
        let mut stdin = child.stdin.take();
        if let Some(input) = input {
            let mut pipe = stdin.take().expect("stdin is a pipe");
            thread::spawn(move || pipe.write_all(&input));
        }
        let (stdout, stderr) = (Capture::new(child.stdout.take()), Capture::new(child.stderr.take()));
        Self { child, stdin, stdout, stderr, server }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Does nothing once the process has ended, since its id may then be another's.
    pub(crate) fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill_process(to_pid(self.pid()), signal).unwrap();
        }
    }

    #[track_caller]
    pub(crate) fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().expect("stdin is open").write_all(bytes.as_ref()).unwrap();
    }

    /// Writes one line of JSON.
    #[track_caller]
    pub(crate) fn send(&mut self, message: &Value) {
        self.write(format!("{message}\n"));
    }

    /// Writes a user message of the stream-json input format.
    #[track_caller]
    pub(crate) fn send_prompt(&mut self, text: &str) {
        self.send(&json!({"type": "user", "message": {"role": "user", "content": text}}));
    }

    pub(crate) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Reads JSON lines from stdout up to the first that matches. The finished [`Run`] still has them all.
    #[track_caller]
    pub(crate) fn read_until(&mut self, matches: impl Fn(&Value) -> bool) -> Value {
        let found = iter::from_fn(|| self.stdout.next()).map(|line| super::run::parse(&line)).find(matches);
        let Some(found) = found else { panic!("stdout ended without the awaited line\n{}", self.finish()) };
        found
    }

    /// Reads up to the next line with this `type`, such as `result`.
    #[track_caller]
    pub(crate) fn read_type(&mut self, kind: &str) -> Value {
        self.read_until(|line| line["type"] == kind)
    }

    /// Waits for the end, leaving stdin as it is. A process that takes minutes is killed, and fails the test.
    #[track_caller]
    pub(crate) fn wait(mut self) -> Run {
        self.finish()
    }

    #[track_caller]
    fn finish(&mut self) -> Run {
        let in_time = poll(PATIENCE, || self.child.try_wait().unwrap()).is_some();
        self.end();
        let run = Run {
            status: self.child.wait().unwrap(),
            stdout: self.stdout.finish(),
            stderr: self.stderr.finish(),
            rejections: self.server.rejections(),
        };
        assert!(in_time, "the process did not end by itself\n{run}");
        run
    }

    fn end(&mut self) {
        self.signal(Signal::TERM);
        poll(GRACE, || self.child.try_wait().unwrap());
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.end();
    }
}
