use agent_core::{Effort, ThinkingChoice, model::DEFAULT_MODEL};

/// The parameters of the loop's requests, and its limits. Limits count within one turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The model, by id or family name.
    pub model: String,
    /// How much the model thinks.
    pub thinking: ThinkingChoice,
    /// The API's `thinking.display`.
    pub thinking_display: Option<String>,
    /// How hard the model works; its own default if `None`.
    pub effort: Option<Effort>,
    /// A fixed `max_tokens`. With `None` it is 32,000, or 64,000 from the effort `high` up, until a reply hits that.
    pub max_output_tokens: Option<u64>,
    /// The most rounds in a turn, each of which is one reply and its tool calls.
    pub max_rounds: Option<u32>,
    /// The API's advisory budget for the task, in tokens.
    pub task_budget: Option<u64>,
    /// Output tokens that the model is urged to spend before it stops.
    pub token_budget: Option<u64>,
    /// With `Some`, a turn succeeds only with structured output, and the model has this many tries to give it.
    pub structured_output_tries: Option<u32>,
    /// How often failed checks and stop hooks may send the model back to work before the turn fails.
    pub max_check_failures: u32,
    /// Whether any denied tool call fails a turn that would have succeeded.
    pub fail_on_denial: bool,
    /// Whether a turn first runs the tool call whose permission prompt was open when the session last ended.
    pub resume_permission_prompts: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: DEFAULT_MODEL.to_owned(),
            thinking: ThinkingChoice::default(),
            thinking_display: None,
            effort: None,
            max_output_tokens: None,
            max_rounds: None,
            task_budget: None,
            token_budget: None,
            structured_output_tries: None,
            max_check_failures: 8,
            fail_on_denial: false,
            resume_permission_prompts: false,
        }
    }
}
