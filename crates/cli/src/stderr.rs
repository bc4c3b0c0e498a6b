//! Every message for people is written to stderr through this module.

use std::{
    io::{self, Write},
    sync::{
        LazyLock, Mutex,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};

/// How long to wait for a line to be written, before the run continues anyway.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// How many lines are kept for a reader that has stopped reading. Later ones are dropped.
const MAX_QUEUED_LINES: usize = 1_000;

/// Text from a model or a tool as one line that can neither drive a terminal nor give a CI runner a command.
/// The caller puts its own words first, since runners obey a line that starts with `::`.
pub(crate) fn sanitize(text: &str) -> String {
    let reorders_text = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let breaks_line = |character| matches!(character, '\u{2028}' | '\u{2029}');
    let line = text.trim_end().replace(|c: char| c.is_control() || reorders_text(c) || breaks_line(c), " ");
    // GitHub, Azure and TeamCity find `##[`, `##vso[` and `##teamcity[` anywhere in a line.
    line.replace("##", "# #").replace("##", "# #")
}

pub(crate) fn print(text: &str) {
    write(format!("agent: {}\n", sanitize(text)));
}

/// Writes a line that is already sanitized. A stderr that is closed, or that nobody reads, does not stop the run.
pub(crate) fn write(line: String) {
    static WRITER: LazyLock<io::Result<Mutex<Writer>>> = LazyLock::new(|| Writer::start().map(Mutex::new));
    match WRITER.as_ref().map(Mutex::lock) {
        Ok(Ok(mut writer)) => writer.write(line),
        _ => write_now(&line),
    }
}

fn write_now(line: &str) {
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes on a thread that may block on a full pipe. The async runtime's thread must stay free for signals and deadlines.
struct Writer {
    lines: SyncSender<String>,
    written: Receiver<()>,
    unwritten: usize,
}

impl Writer {
    fn start() -> io::Result<Self> {
        let ((lines, queue), (confirm, written)) = (mpsc::sync_channel::<String>(MAX_QUEUED_LINES), mpsc::channel());
        thread::Builder::new().spawn(move || {
            for line in queue {
                write_now(&line);
                let _ = confirm.send(());
            }
        })?;
        Ok(Self { lines, written, unwritten: 0 })
    }

    fn write(&mut self, line: String) {
        self.unwritten -= self.written.try_iter().count();
        let is_stalled = self.unwritten > 0;
        if self.lines.try_send(line).is_ok() && (is_stalled || self.written.recv_timeout(WRITE_TIMEOUT).is_err()) {
            self.unwritten += 1;
        }
    }
}
