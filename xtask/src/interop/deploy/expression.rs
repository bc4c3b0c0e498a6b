//! As much of GitHub's expression language as our workflows use. Anything else is an error.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{entries, text};

/// Replaces each `${{ … }}` in a value.
pub(super) fn expand(template: &Value, context: &Value) -> Result<String> {
    let mut pieces = text(template).split("${{");
    let mut value = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (expression, rest) = piece.split_once("}}").context("an expression does not end")?;
        value += &(operand(expression, context)? + rest);
    }
    Ok(value)
}

/// The same for each value of a map.
pub(super) fn expand_all(map: &Value, context: &Value) -> Result<Value> {
    entries(map).map(|(name, value)| Ok((name.clone(), expand(value, context)?))).collect()
}

/// Whether a step or job with this `if` runs. `before` is the results of the earlier steps or of the jobs that it needs.
pub(super) fn holds(condition: &Value, context: &Value, before: &[&str]) -> Result<bool> {
    let condition = text(condition).trim_start_matches("${{").trim_end_matches("}}");
    let checks_status = ["always()", "failure()", "cancelled()"].iter().any(|function| condition.contains(function));
    let mut holds = checks_status || before.iter().all(|result| *result == "success");
    for term in condition.split("&&").map(str::trim).filter(|term| !term.is_empty()) {
        holds &= match term {
            "always()" | "!cancelled()" => true,
            "failure()" => before.contains(&"failure"),
            _ if term.starts_with('!') => ["", "false"].contains(&&*operand(&term[1..], context)?),
            _ if term.contains("==") || term.contains("!=") => {
                let (a, b) = term.split_once("==").or(term.split_once("!=")).context("a comparison has two sides")?;
                (operand(a, context)? == operand(b, context)?) == term.contains("==")
            }
            _ => {
                let arguments = term.strip_prefix("startsWith(").and_then(|it| it.strip_suffix(')')?.split_once(','));
                let (whole, start) = arguments.with_context(|| format!("this check cannot evaluate {term}"))?;
                operand(whole, context)?.starts_with(&operand(start, context)?)
            }
        };
    }
    Ok(holds)
}

fn operand(expression: &str, context: &Value) -> Result<String> {
    let expression = expression.trim();
    if let Some(literal) = expression.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        return Ok(literal.to_owned());
    }
    let is_path = expression.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character));
    ensure!(is_path, "this check cannot evaluate {expression}");
    Ok(match expression.split('.').fold(context, |value, key| &value[key]) {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    })
}
