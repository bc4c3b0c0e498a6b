//! What a report shows of a batch.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use agent_core::{Money, Tokens};

use crate::{
    markdown::{code, list, stats_table},
    overview::{Stat, nonzero_counts},
    text,
};

/// The most tasks that a page or a list shows. Those that did not succeed come first.
pub(crate) const MAX_TASKS: usize = 2_000;

/// A summary of a batch's results for people to read.
#[derive(Clone, Debug, Default)]
pub struct BatchReport {
    /// The batch's folder, as the reader would name it.
    pub(crate) folder: String,
    pub(crate) tasks: Vec<TaskRun>,
}

/// One run of one task.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskRun {
    /// The run's id.
    pub id: String,
    /// The id of its task, which the task's repeats share.
    pub task: String,
    /// A hash of what the task asks for.
    pub definition: String,
    /// Whether the task was solved; `None` if the model's work has no verdict, as after an outage.
    pub is_solved: Option<bool>,
    /// The run's `terminal_reason`.
    pub reason: String,
    /// What went wrong.
    pub error: Option<String>,
    /// The model's last reply.
    pub answer: String,
    /// The model that got the last request.
    pub model: Option<String>,
    /// The tokens of all models.
    pub tokens: Tokens,
    /// The run's cost; `None` if a price is unknown.
    pub cost: Option<Money>,
    /// How long the run took.
    pub duration: Duration,
    /// The files that the run changed.
    pub files_changed: Vec<String>,
    /// Each attempt's model, `terminal_reason` and cost.
    pub attempts: Vec<(String, String, Option<Money>)>,
    /// The run's files, such as its patch and its session, each with a label and its path.
    pub files: Vec<(String, String)>,
}

/// The runs that ended for one reason.
pub(crate) struct Cause<'a> {
    pub reason: &'a str,
    pub is_solved: Option<bool>,
    pub runs: Vec<&'a TaskRun>,
}

impl Cause<'_> {
    pub(crate) fn cost(&self) -> Option<Money> {
        self.runs.iter().map(|run| run.cost).sum()
    }
}

impl BatchReport {
    /// A report on these runs, from the folder of this name.
    pub fn new(folder: impl Into<String>, tasks: Vec<TaskRun>) -> Self {
        Self { folder: folder.into(), tasks }
    }

    /// The report as Markdown, in which text from outside appears only as code.
    pub fn markdown(&self) -> String {
        let sign = if self.solved() == self.tasks.len() { "✅" } else { "❌" };
        let mut parts = vec![format!("## {sign} {}", self.headline()), stats_table(&self.stats()), code(&self.folder)];
        let mut room = MAX_TASKS;
        for cause in self.causes() {
            let (count, cost) = (text::pluralize(cause.runs.len(), "task", "tasks"), text::cost(cause.cost()));
            parts.push(format!("### {}: {count}, {cost}", code(cause.reason)));
            parts.extend(list(cause.runs.iter().map(|run| markdown_item(run)).collect(), room));
            room = room.saturating_sub(cause.runs.len());
        }
        parts.join("\n\n") + "\n"
    }

    pub(crate) fn solved(&self) -> usize {
        self.count(Some(true))
    }

    fn count(&self, is_solved: Option<bool>) -> usize {
        self.tasks.iter().filter(|run| run.is_solved == is_solved).count()
    }

    pub(crate) fn headline(&self) -> String {
        format!(
            "{} of {} succeeded",
            text::with_commas(self.solved() as u64),
            text::with_commas(self.tasks.len() as u64)
        )
    }

    /// Failures first, the most common first, and then the successes.
    pub(crate) fn causes(&self) -> Vec<Cause<'_>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        self.tasks.iter().for_each(|run| groups.entry((&*run.reason, run.is_solved)).or_default().push(run));
        let mut causes: Vec<_> =
            groups.into_iter().map(|((reason, is_solved), runs)| Cause { reason, is_solved, runs }).collect();
        causes.sort_by_key(|cause| (cause.is_solved == Some(true), Reverse(cause.runs.len())));
        causes
    }

    pub(crate) fn stats(&self) -> [Stat; 6] {
        let (mut tokens, mut time) = (Tokens::default(), Duration::ZERO);
        for run in &self.tasks {
            tokens += run.tokens;
            time = time.saturating_add(run.duration);
        }
        let cost: Option<Money> = self.tasks.iter().map(|run| run.cost).sum();
        let each = cost.map(|cost| cost.picos().checked_div(self.solved() as u64).map(Money::from_picos));
        let count = |is_solved| text::with_commas(self.count(is_solved) as u64);
        let retried = self.tasks.iter().filter(|run| run.is_solved == Some(true) && run.attempts.len() > 1).count();
        let usage = format!("{} in, {} out", text::tokens(tokens.prompt()), text::tokens(tokens.output));
        [
            Stat(
                "Succeeded",
                count(Some(true)),
                nonzero_counts(&[(retried, "at a later attempt", "at a later attempt")]),
            ),
            Stat("Failed", count(Some(false)), String::new()),
            Stat("Unfinished", count(None), String::new()),
            Stat("Cost", text::cost(cost), if tokens == Tokens::default() { String::new() } else { usage }),
            Stat(
                "Per solved task",
                if each == Some(None) { "–".to_owned() } else { text::cost(each.flatten()) },
                String::new(),
            ),
            Stat("Time", text::duration(time), "added over tasks".to_owned()),
        ]
    }
}

impl TaskRun {
    /// Its cost and time, on one line.
    pub(crate) fn usage(&self) -> String {
        format!("{} · {}", text::cost(self.cost), text::duration(self.duration))
    }
}

/// A relative URL that can name nothing but this file.
pub(crate) fn link_to(path: &str) -> String {
    let encoded = path.bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    let encoded: String = encoded.collect();
    format!("{}/{}", if path.starts_with('/') { "" } else { "." }, encoded.trim_start_matches('/'))
}

fn markdown_item(run: &TaskRun) -> String {
    let links = run.files.iter().map(|(label, path)| format!("[{}]({})", code(label), link_to(path)));
    let parts = [code(&run.id)].into_iter().chain(run.model.as_deref().map(code)).chain([run.usage()]).chain(links);
    parts.chain(run.error.as_deref().map(code)).collect::<Vec<_>>().join(" · ")
}
