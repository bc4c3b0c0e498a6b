//! Parsers for the values of flags.

use std::str::FromStr;

use agent_core::{Money, PermissionMode, model::Rates};
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses an enum of a library by these names, which then also appear in the help and the completions.
pub(super) fn one_of<T>(names: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse::<T>())
}

pub(super) fn price_pair(text: &str) -> Result<Rates, String> {
    let price = |text: &str| Money::from_dollars(text.trim().parse::<f64>().ok()? / 1e6);
    let pair = text.split_once(',').and_then(|(input, output)| Some(Rates::uncached(price(input)?, price(output)?)));
    pair.ok_or_else(|| "expected dollars per million input and output tokens, such as 3,15".to_owned())
}

pub(super) fn permission_mode(text: &str) -> Result<PermissionMode, String> {
    if text == "auto" {
        return Err("this mode is not supported; --sandbox workspace lets an unattended run work safely".to_owned());
    }
    text.parse().map_err(|_| "expected default, acceptEdits, plan, dontAsk or bypassPermissions".to_owned())
}
