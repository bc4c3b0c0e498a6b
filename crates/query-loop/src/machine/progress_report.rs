//! The text of a turn that reached a limit before the model wrote any.

use agent_core::{EndClass, ToolUse, journal::TodoStatus};

use super::Machine;

/// How many items each list of the report shows.
const MAX_ITEMS: usize = 20;
const MAX_ITEM_CHARACTERS: usize = 200;

impl Machine {
    pub(super) fn report_progress_if_silent(&mut self) {
        let result = &self.result;
        if result.end.class() != EndClass::Limit || result.rounds == 0 || !result.text.is_empty() || self.is_subagent {
            return;
        }
        let todos = |is_done: bool| {
            let todos = self.history.state().todos.iter();
            todos.filter(move |todo| (todo.status == TodoStatus::Completed) == is_done).map(|todo| todo.content.clone())
        };
        let mut replies = self.history.messages().iter().rev().map(|message| message.tool_uses().map(label).collect());
        let lists = [
            ("Done", todos(true).collect()),
            ("Left", todos(false).collect()),
            ("Files changed", result.files_changed.iter().map(|path| path.display().to_string()).collect()),
            ("Last tool calls", replies.find(|calls: &Vec<_>| !calls.is_empty()).unwrap_or_default()),
        ];
        let mut text = "The run reached a limit before the model gave a report.".to_owned();
        for (title, items) in lists.iter().filter(|(_, items)| !items.is_empty()) {
            text += &format!("\n{title}:");
            for item in items.iter().take(MAX_ITEMS) {
                // Masked before it is cut, so that no part of a secret is left.
                let item = self.secrets.mask(item).replace(char::is_control, " ");
                text += &format!("\n- {item:.MAX_ITEM_CHARACTERS$}");
            }
            if items.len() > MAX_ITEMS {
                text += &format!("\n- and {} more", items.len() - MAX_ITEMS);
            }
        }
        self.result.text = text;
    }
}

fn label(call: &ToolUse) -> String {
    call.subject().map_or_else(|| call.name.clone(), |subject| format!("{} {subject}", call.name))
}
