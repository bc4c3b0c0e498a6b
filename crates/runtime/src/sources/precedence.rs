//! Decides between the flag, the variable and the setting that give the same value.

use super::{SettingsFile, Sources};

/// Where a value comes from, strongest first. This order is the only statement of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Managed,
    Flag,
    /// The definition that `--agent` names.
    Agent,
    Variable,
    /// A settings file that is not managed. `Sources::layers` ranks the files among themselves.
    Settings,
}

/// Keeps the strongest of the candidates for one value, in whatever order they are added.
#[must_use]
pub(crate) struct Pick<'a, T> {
    sources: &'a Sources,
    best: Option<(T, Origin)>,
}

impl Sources {
    pub(crate) fn pick<T>(&self) -> Pick<'_, T> {
        Pick { sources: self, best: None }
    }
}

impl<'a, T> Pick<'a, T> {
    pub(crate) fn flag(self, value: Option<T>) -> Self {
        self.candidate(Origin::Flag, value)
    }

    pub(crate) fn agent(self, value: Option<T>) -> Self {
        self.candidate(Origin::Agent, value)
    }

    pub(crate) fn variable(self, value: Option<T>) -> Self {
        self.candidate(Origin::Variable, value)
    }

    /// Adds a key of the settings files, managed or not.
    pub(crate) fn setting(self, key: impl Fn(&'a SettingsFile) -> Option<T>) -> Self {
        let (managed, any) = (self.sources.managed(&key), self.sources.setting(&key));
        self.candidate(Origin::Managed, managed).candidate(Origin::Settings, any)
    }

    /// Adds a value that is only a default, wherever it is written. It ranks with the settings files.
    pub(crate) fn default_value(self, value: Option<T>) -> Self {
        self.candidate(Origin::Settings, value)
    }

    fn candidate(self, origin: Origin, value: Option<T>) -> Self {
        let candidates = self.best.into_iter().chain(value.map(|value| (value, origin)));
        Self { best: candidates.min_by_key(|(_, origin)| *origin), ..self }
    }

    pub(crate) fn value(self) -> Option<T> {
        self.best.map(|(value, _)| value)
    }

    pub(crate) fn with_origin(self) -> Option<(T, Origin)> {
        self.best
    }
}
