use std::{fmt, process::ExitStatus};

use agent_testkit::Rejection;
use serde_json::Value;

/// How much of the end of each stream a failed assertion shows.
const SHOWN_BYTES: usize = 6000;

/// A run that has ended. It displays as all that a failed assertion should show.
pub(crate) struct Run {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    /// What the server had rejected by then, earlier runs included.
    pub(crate) rejections: Vec<Rejection>,
}

#[track_caller]
pub(super) fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|error| panic!("a line of stdout is not JSON ({error}): {line}"))
}

impl Run {
    /// `None` if a signal killed it.
    pub(crate) fn code(&self) -> Option<i32> {
        self.status.code()
    }

    /// Asserts exit code 0, and that the server rejected no request.
    #[track_caller]
    pub(crate) fn assert_success(&self) -> &Self {
        assert!(self.rejections.is_empty(), "a request was rejected\n{self}");
        self.assert_code(0)
    }

    #[track_caller]
    pub(crate) fn assert_code(&self, code: i32) -> &Self {
        assert!(self.code() == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub(crate) fn assert_stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    /// Every line of stdout, each of which must be JSON.
    #[track_caller]
    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(parse).collect()
    }

    /// The lines with this `type`.
    #[track_caller]
    pub(crate) fn of_type(&self, kind: &str) -> Vec<Value> {
        self.lines().into_iter().filter(|line| line["type"] == kind).collect()
    }

    /// The `system` lines with this `subtype`, such as `init`.
    #[track_caller]
    pub(crate) fn system(&self, subtype: &str) -> Vec<Value> {
        self.of_type("system").into_iter().filter(|line| line["subtype"] == subtype).collect()
    }

    /// The result, of which there must be exactly one.
    #[track_caller]
    pub(crate) fn result(&self) -> Value {
        let mut results = self.of_type("result");
        assert!(results.len() == 1, "expected one result, found {}\n{self}", results.len());
        results.remove(0)
    }

    #[track_caller]
    pub(crate) fn session_id(&self) -> String {
        self.result()["session_id"].as_str().expect("the result names its session").to_owned()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.status)?;
        for rejection in &self.rejections {
            writeln!(formatter, "rejected: {rejection}")?;
        }
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let start = text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES));
            writeln!(formatter, "--- {name} (from byte {start})\n{}", &text[start..])?;
        }
        Ok(())
    }
}
