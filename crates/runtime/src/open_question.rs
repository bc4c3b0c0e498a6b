//! The call that a resumed session asks about again.

use agent_core::{ToolUse, off_thread};
use agent_tools::{FileTools, resolve_path_argument};

use crate::Agent;

impl Agent {
    /// The [open question](Self::open_question) as an approver is shown it: a file tool's path is absolute.
    pub async fn resolved_open_question(&self) -> Option<ToolUse> {
        let mut call = self.open_question()?.clone();
        let state = self.history().state();
        let tool = FileTools::new().all().into_iter().find(|tool| tool.spec().name == call.name);
        let Some((tool, cwd)) = tool.zip(state.cwd.as_ref().or(state.root.as_ref()).cloned()) else {
            return Some(call);
        };
        // A path that cannot be resolved fails its call, so there is nothing to ask.
        off_thread(move || resolve_path_argument(&*tool, &mut call.input, &cwd).is_ok().then_some(call)).await
    }
}
