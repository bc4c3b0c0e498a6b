//! `/code-review` and `/security-review` as the prompt of a run.

use agent_core::{Event, EventKind};
use agent_review::{Format, SECURITY_FOCUS, Target};
use agent_runtime::{Agent, Controls, Options, SetupError};

use super::{parts::Reviewer, read_change};
use crate::{exit, github, run::Output, shutdown::Shutdown, stderr};

/// Each command's name, and its focus.
const COMMANDS: [(&str, Option<&str>); 2] = [("code-review", None), ("security-review", Some(SECURITY_FOCUS))];

pub(crate) struct SlashCommand {
    name: &'static str,
    focus: Option<&'static str>,
    arguments: String,
}

impl SlashCommand {
    /// The review that the prompt asks for, unless the user has a command or skill of that name.
    pub(crate) async fn find(prompt: &str, agent: &Agent) -> Option<Self> {
        let command = prompt.trim().strip_prefix('/')?;
        let (word, arguments) = command.split_once(char::is_whitespace).unwrap_or((command, ""));
        let (name, focus) = COMMANDS.into_iter().find(|(name, _)| *name == word)?;
        let is_replaced = agent.commands().await.iter().any(|command| command.name == name);
        (!is_replaced).then(|| Self { name, focus, arguments: arguments.trim().to_owned() })
    }

    /// Prints one result whose text is the review. `unused` has tools that write, so it takes no turn.
    pub(crate) async fn run(
        self,
        unused: Agent,
        mut options: Options,
        output: &mut Output,
        shutdown: &Shutdown,
    ) -> Result<u8, SetupError> {
        let mut words = self.arguments.lines().next().unwrap_or_default().split_whitespace();
        if let Some(flag) = words.find(|word| word.starts_with("--")) {
            let problem = format!("it has no flag {flag}. `agent review` has flags, and its output can be posted");
            return Err(SetupError::new(format!("/{}", self.name), problem));
        }
        options.session_id = Some(unused.session_id());
        let focus: Vec<_> = self.focus.into_iter().chain([&*self.arguments]).filter(|it| !it.is_empty()).collect();
        let reviewer = Reviewer::new(options, (!focus.is_empty()).then(|| focus.join("\n\n")), shutdown)?;
        let mut change = read_change(&Target::Branch).await?;

        let show = async |event: &Event, controls: &Controls| {
            if event.turn_result().is_none() {
                output.show(event, Some(controls)).await;
            }
        };
        let (review, mut result) = reviewer.review(&mut change, show).await?;
        result.text = review.render(Format::Text).trim_end().to_owned();
        let code = reviewer.exit_code(&result);
        github::publish(&unused, &result).await.iter().for_each(|problem| stderr::print(problem));
        output.show(&Event::now(EventKind::Finished(Box::new(result))), None).await;
        Ok(match &output.failure {
            Some(error) => {
                stderr::print(&format!("stdout cannot be written: {error}"));
                exit::FAILURE
            }
            None => code,
        })
    }
}
