//! The one way by which text from users, models and tools gets into telemetry.

use agent_core::{Secrets, ToolUse, UserEntry};

const MAX_NAME_BYTES: usize = 256;
const MAX_CONTENT_BYTES: usize = 8 * 1024;

/// Masks and cuts text, and withholds the content that the user has not opted in to send.
#[derive(Clone)]
pub(crate) struct Redactor {
    pub prompts: bool,
    pub arguments: bool,
    pub secrets: Secrets,
}

impl Redactor {
    /// Redacts a name or an id, which a model or a server may have chosen.
    pub(crate) fn name(&self, name: &str) -> String {
        self.mask_and_cut(name, MAX_NAME_BYTES)
    }

    pub(crate) fn prompt(&self, prompt: &UserEntry) -> Option<String> {
        self.prompts.then(|| self.mask_and_cut(&prompt.message.text(), MAX_CONTENT_BYTES))
    }

    pub(crate) fn arguments(&self, call: &ToolUse) -> Option<String> {
        self.arguments.then(|| {
            // JSON's escapes would hide a secret that holds a quote or a line break.
            let mut input = call.input.clone();
            self.secrets.mask_json(&mut input);
            self.mask_and_cut(&input.to_string(), MAX_CONTENT_BYTES)
        })
    }

    /// Masks before it cuts, so that no cut leaves half of a secret.
    fn mask_and_cut(&self, text: &str, limit: usize) -> String {
        let masked = self.secrets.mask(text);
        masked[..masked.floor_char_boundary(limit)].to_owned()
    }
}
