//! The one way by which text from users, models and tools gets into telemetry.

use agent_core::{Secrets, ToolUse, UserEntry};

const LONGEST_NAME: usize = 256;
const LONGEST_CONTENT: usize = 8 * 1024;

/// What the user has agreed to send.
#[derive(Clone)]
pub(crate) struct Disclosure {
    pub prompts: bool,
    pub arguments: bool,
    pub secrets: Secrets,
}

impl Disclosure {
    /// A name or an id, which a model or a server may have made up.
    pub(crate) fn name(&self, name: &str) -> String {
        self.safe(name, LONGEST_NAME)
    }

    pub(crate) fn prompt(&self, prompt: &UserEntry) -> Option<String> {
        self.prompts.then(|| self.safe(&prompt.message.text(), LONGEST_CONTENT))
    }

    pub(crate) fn arguments(&self, call: &ToolUse) -> Option<String> {
        self.arguments.then(|| {
            // JSON's escapes would hide a secret that holds a quote or a line break.
            let mut input = call.input.clone();
            self.secrets.mask_json(&mut input);
            self.safe(&input.to_string(), LONGEST_CONTENT)
        })
    }

    /// Masks before it cuts, so that no cut leaves half of a secret.
    fn safe(&self, text: &str, limit: usize) -> String {
        let masked = self.secrets.mask(text);
        masked[..masked.floor_char_boundary(limit)].to_owned()
    }
}
