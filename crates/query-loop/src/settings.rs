use agent_core::{Effort, ThinkingChoice, model::DEFAULT_MODEL};

/// What the loop asks of the model, and when it gives up. Limits count within one turn.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The model, by id or family name.
    pub model: String,
    /// How much it thinks.
    pub thinking: ThinkingChoice,
    /// The API's `thinking.display`.
    pub thinking_display: Option<String>,
    /// How hard it works; its own default if `None`.
    pub effort: Option<Effort>,
    /// A limit on each reply that is never raised. With `None` it is 32,000, raised once a reply is cut.
    pub max_output_tokens: Option<u64>,
    /// The most rounds.
    pub max_rounds: Option<u32>,
    /// The API's advisory budget for the task, in tokens.
    pub task_budget: Option<u64>,
    /// Output tokens that the model is urged to spend before it stops.
    pub token_budget: Option<u64>,
    /// With `Some`, a turn succeeds only with a structured value, and the model has so many tries at one.
    pub structured_output_tries: Option<u32>,
    /// How often stop checks may object before the turn fails.
    pub max_objections: u32,
    /// Whether any denied call fails a turn that would have succeeded.
    pub fail_on_denial: bool,
    /// Whether a turn first takes up the call whose permission prompt was open when the session last ended.
    pub reopen_questions: bool,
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
            max_objections: 8,
            fail_on_denial: false,
            reopen_questions: false,
        }
    }
}
