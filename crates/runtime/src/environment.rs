use std::{
    collections::BTreeMap,
    error::Error,
    ffi::{OsStr, OsString},
    path::PathBuf,
    str::FromStr,
    time::Duration,
};

use crate::{SetupError, error::ResultExt};

/// Environment variables as plain values, so that agents with different ones can share a process.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("{:?}", _0.keys())]
pub struct Environment(BTreeMap<OsString, OsString>);

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        Self(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl Environment {
    /// This process's variables.
    pub fn of_process() -> Self {
        std::env::vars_os().collect()
    }

    /// Sets a variable.
    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    /// A variable's value without surrounding white space. An empty value counts as unset, since
    /// CI systems leave missing values empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(OsStr::new(name))?.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    /// Whether a variable is `1`, `true`, `yes` or `on`.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].iter().any(|on| value.eq_ignore_ascii_case(on)))
    }

    pub(crate) fn first(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.get(name))
    }

    /// A variable's value as a path, with a leading `~` expanded, which CI systems and settings files do not do.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        let written = |name: &str| self.0.get(OsStr::new(name)).filter(|value| !value.is_empty()).map(PathBuf::from);
        let path = written(name)?;
        Some(path.strip_prefix("~").ok().zip(written("HOME")).map(|(rest, home)| home.join(rest)).unwrap_or(path))
    }

    pub(crate) fn parse<T>(&self, name: &str) -> Result<Option<T>, SetupError>
    where
        T: FromStr<Err: Error + Send + Sync + 'static>,
    {
        self.get(name).map(|value| value.parse().context(format_args!("{name}={value}"))).transpose()
    }

    pub(crate) fn milliseconds(&self, name: &str) -> Result<Option<Duration>, SetupError> {
        Ok(self.parse::<std::num::NonZeroU32>(name)?.map(|count| Duration::from_millis(count.get().into())))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }

    /// The variables whose names and values are Unicode.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()))
    }
}
