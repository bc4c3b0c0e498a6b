//! The file of tasks.

use std::{collections::HashMap, fs::File, io::Read, num::NonZeroUsize, path::Path, str::FromStr};

use agent_runtime::SetupError;

use crate::{
    BadLine, Error,
    task::Task,
    task_file::{entries, lines},
};

const MAX_BYTES: u64 = 64 << 20;
const MAX_TASKS: usize = 100_000;
/// Stands between an id and the number of its repeat. No task's own id holds it.
pub(crate) const REPEAT_MARK: char = '@';

/// Well-formed tasks with distinct ids, from JSON lines or one JSON array.
#[derive(Clone, Debug, PartialEq)]
pub struct Tasks(pub(crate) Vec<Task>);

impl Tasks {
    /// Reads a file or a pipe of UTF-8, or of UTF-16 with a byte order mark. This blocks.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|error| Error::at_path(path, error))? as u64 > MAX_BYTES {
            return Err(Error::at_path(path, format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let is_undecodable = |line: &str| line.contains('\0') || (is_malformed && line.contains('\u{fffd}'));
        match lines(&text).find(|(_, line)| is_undecodable(line)) {
            Some((number, _)) => {
                let problem = "this is not UTF-8 text; save the file as UTF-8".to_owned();
                Err(Error::BadLines(vec![BadLine { number, problem }]))
            }
            None => text.parse(),
        }
    }

    /// Every task this many times, each time in a working tree of its own. The first run keeps the task's id, and the
    /// later ones are `ID@2` and so on, so that a higher count adds to an earlier run's results.
    pub fn repeat(self, count: NonZeroUsize) -> Result<Self, Error> {
        let problem = "--repeat needs `worktree`, since a task in place would start from its own earlier work";
        let in_place = self.0.iter().filter(|task| task.worktree.is_none() && count.get() > 1);
        let bad: Vec<_> = in_place.map(|task| BadLine { number: task.line, problem: problem.to_owned() }).collect();
        if !bad.is_empty() {
            return Err(Error::BadLines(bad));
        }
        if self.0.len().saturating_mul(count.get()) > MAX_TASKS {
            return Err(SetupError::new("--repeat", format!("that is past the limit of {MAX_TASKS} tasks")).into());
        }
        // Round by round, so that a batch that stops early has run every task about as often.
        let repeats = (2..=count.get()).flat_map(|number| {
            self.0.iter().map(move |task| Task { id: format!("{}{REPEAT_MARK}{number}", task.id), ..task.clone() })
        });
        Ok(Self(self.0.iter().cloned().chain(repeats).collect()))
    }

    /// The ids, in the order of the lines.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.iter().map(|task| task.id.as_str())
    }
}

impl FromStr for Tasks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (mut tasks, mut bad, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
        for (count, (number, line)) in entries(text).map_err(|bad| Error::BadLines(vec![bad]))?.into_iter().enumerate()
        {
            if count == MAX_TASKS {
                bad.push(BadLine { number, problem: format!("past the limit of {MAX_TASKS} tasks") });
                break;
            }
            // Ids name files, and some file systems ignore case.
            let task = Task::parse(number, &line).and_then(|task| {
                match *seen.entry(task.id.to_ascii_lowercase()).or_insert((count, number)) {
                    (first, _) if first == count => Ok(task),
                    (_, first) => Err(format!("`id`: line {first} already has {:?}", task.id)),
                }
            });
            match task {
                Ok(task) => tasks.push(task),
                Err(problem) => bad.push(BadLine { number, problem }),
            }
        }
        match (tasks.is_empty(), bad.is_empty()) {
            (_, false) => Err(Error::BadLines(bad)),
            (true, true) => Err(SetupError::new("the tasks", "there are none").into()),
            (false, true) => Ok(Self(tasks)),
        }
    }
}
