use agent_core::ModelFacts;

/// The rules that follow from a model's family and version, which the catalog has no need to list.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Generation<'a> {
    family: &'a str,
    version: (u8, u8),
}

impl<'a> Generation<'a> {
    /// A model whose name tells nothing gets the newest rules.
    pub(crate) fn of(facts: &'a ModelFacts) -> Self {
        let mut words = facts.id.strip_prefix("claude-").unwrap_or_default().split('-');
        let family = words.next().unwrap_or_default();
        let mut number = || words.next().and_then(|word| word.parse().ok());
        Self { family, version: (number().unwrap_or(u8::MAX), number().unwrap_or(0)) }
    }

    fn is_frontier_since_5_1(self) -> bool {
        matches!(self.family, "fable" | "mythos") && self.version >= (5, 1)
    }

    /// Where that depends on the account, this is the stricter kind.
    pub(crate) fn binds_thinking_to_prefix(self) -> bool {
        self.version >= (5, 5) || self.is_frontier_since_5_1()
    }

    pub(crate) fn accepts_forced_tool(self) -> bool {
        self.family == "haiku" || !self.binds_thinking_to_prefix()
    }

    pub(crate) fn counts_max_tokens_against_window(self) -> bool {
        self.version < (4, 5)
    }

    pub(crate) fn min_cached_tokens(self) -> u64 {
        match (self.family, self.version) {
            ("opus", (4, 5 | 6)) | ("haiku", (4, _)) => 4096,
            ("opus", (4, 7)) => 2048,
            (_, (4, _)) | ("sonnet", (5, 0)) => 1024,
            _ => 512,
        }
    }
}
