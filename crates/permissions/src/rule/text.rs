//! Patterns for commands, names and hosts.

use agent_core::permission::wildcard;

/// What stands between the parentheses of a `Bash`, `Agent` or `Skill` rule.
#[derive(Debug)]
pub(crate) struct TextPattern(String);

impl TextPattern {
    pub(super) fn new(content: &str) -> Self {
        Self(content.strip_suffix(":*").map_or(content.to_owned(), |prefix| format!("{} *", prefix.trim_end())))
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        wildcard(&self.0, text) || self.0.strip_suffix(" *").is_some_and(|prefix| wildcard(prefix, text))
    }

    /// Whether the pattern is exactly this text. A prefix rule never is: `find *` must not allow a file named
    /// `-delete`.
    pub(crate) fn equals(&self, text: &str) -> bool {
        self.0 == text && !text.ends_with(" *")
    }

    pub(crate) fn has_operator(&self) -> bool {
        self.0.contains(['|', '&', ';', '<', '>'])
    }

    /// Whether the pattern names a subcommand of this program.
    pub(crate) fn names_subcommand_of(&self, program: &str) -> bool {
        self.0.split_once(' ').is_some_and(|(first, rest)| first == program && rest.starts_with(char::is_alphabetic))
    }
}

/// The host in a `WebFetch(domain:…)` rule.
#[derive(Debug)]
pub(crate) struct Domain(String);

impl Domain {
    pub(super) fn new(pattern: &str) -> Self {
        Self(normal_host(pattern))
    }

    /// A leading `*.` stands for one or more labels; any other `*` stays within its label.
    pub(crate) fn matches(&self, host: &str) -> bool {
        let host = normal_host(host);
        let (pattern, takes_more) = self.0.strip_prefix("*.").map_or((&*self.0, false), |rest| (rest, true));
        let mut labels = host.rsplit('.');
        let fits = pattern.rsplit('.').all(|pattern| labels.next().is_some_and(|label| wildcard(pattern, label)));
        self.0 == "*" || (fits && labels.next().is_some() == takes_more)
    }

    pub(crate) fn names(&self, host: &str) -> bool {
        self.0.contains(char::is_alphanumeric) && self.matches(host)
    }
}

fn normal_host(host: &str) -> String {
    host.trim().trim_end_matches('.').trim_matches(['[', ']']).to_ascii_lowercase()
}
