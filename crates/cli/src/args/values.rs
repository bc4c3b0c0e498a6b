//! Parsers for the values of flags.

use std::{str::FromStr, time::Duration};

use agent_core::{Money, PermissionMode, model::Rates};
use clap::builder::{PossibleValuesParser, TypedValueParser};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// For a library's enum. Listed so, its values reach the help and the completions.
pub(super) fn one_of<T>(names: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let with_units = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let duration = seconds().or_else(with_units).filter(|duration| !duration.is_zero() && *duration <= LONGEST_TIMEOUT);
    duration.ok_or_else(|| "expected seconds, or a duration such as 90s, 10m or 1h30m, of up to a year".to_owned())
}

pub(super) fn dollars(text: &str) -> Result<Money, String> {
    let amount = text.trim_start_matches('$').parse().ok().and_then(Money::from_dollars);
    amount.filter(|amount| *amount > Money::ZERO).ok_or_else(|| "expected dollars above zero, such as 2.50".to_owned())
}

pub(super) fn price_pair(text: &str) -> Result<Rates, String> {
    let price = |text: &str| Money::from_dollars(text.trim().parse::<f64>().ok()? / 1e6);
    let pair = text.split_once(',').and_then(|(input, output)| Some(Rates::uncached(price(input)?, price(output)?)));
    pair.ok_or_else(|| "expected dollars a million input and output tokens, such as 3,15".to_owned())
}

pub(super) fn permission_mode(text: &str) -> Result<PermissionMode, String> {
    if text == "auto" {
        return Err("this mode is not supported; --sandbox workspace lets an unattended run work safely".to_owned());
    }
    text.parse().map_err(|_| "expected default, acceptEdits, plan, dontAsk or bypassPermissions".to_owned())
}
