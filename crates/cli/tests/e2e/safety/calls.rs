//! A model that makes a list of calls, and what each call should come to.

use std::{
    fs,
    path::{Path, PathBuf},
};

use agent_core::text_of;
use agent_testkit::{Answer, Server, say};
use serde_json::{Value, json};

/// A tool's name and input.
pub(crate) type Call = (&'static str, Value);

pub(crate) fn bash(command: impl Into<String>) -> Call {
    ("Bash", json!({"command": command.into()}))
}

pub(crate) fn read(path: impl AsRef<Path>) -> Call {
    ("Read", json!({"file_path": path.as_ref()}))
}

pub(crate) fn write(path: impl AsRef<Path>, content: &str) -> Call {
    ("Write", json!({"file_path": path.as_ref(), "content": content}))
}

pub(crate) fn grep(pattern: &str, path: impl AsRef<Path>) -> Call {
    ("Grep", json!({"pattern": pattern, "path": path.as_ref(), "output_mode": "content"}))
}

/// One reply that makes these calls.
pub(crate) fn reply(calls: impl IntoIterator<Item = Call>) -> Answer {
    calls.into_iter().fold(Answer::new(), |answer, (tool, input)| answer.call(tool, input))
}

/// Whether a call succeeds, and words that its result holds.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Outcome<'a> {
    Gives(&'a str),
    Fails(&'a str),
}

pub(crate) struct Cases<'a>(pub(crate) Vec<(Call, Outcome<'a>)>);

impl Cases<'_> {
    /// Makes all the calls in one reply, then ends the turn, twice if a background command makes the model go on.
    pub(crate) fn server(&self) -> Server {
        Server::start([reply(self.0.iter().map(|(call, _)| call.clone())), say("Done."), say("Done.")])
    }

    #[track_caller]
    pub(crate) fn check(&self, server: &Server) {
        let results = server.request(1).tool_results();
        assert_eq!(results.len(), self.0.len());
        let wrong = self.0.iter().zip(results).filter_map(|(((tool, input), expected), result)| {
            let (Outcome::Gives(words) | Outcome::Fails(words)) = expected;
            let text = text_of(&result.content);
            let is_right = result.is_error == matches!(expected, Outcome::Fails(_)) && text.contains(words);
            (!is_right).then(|| format!("{tool} {:.300}: expected {expected:?}, got {text:.1500}", input.to_string()))
        });
        let wrong: Vec<_> = wrong.collect();
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}

/// Every file in and below a folder, with its text.
pub(crate) fn files_below(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) => vec![(path, String::from_utf8_lossy(&bytes).into_owned())],
        Err(_) => files_below(&path),
    };
    paths.flat_map(read).collect()
}
