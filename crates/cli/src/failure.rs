//! What stderr says at the end of a turn about its failure and its denied tool calls.

use agent_core::{Catalog, End, ModelErrorKind, permission::Denial};

const SUBJECT_CHARACTERS: usize = 100;
/// The most rules that the line about denials suggests.
const MAX_RULES: usize = 8;

/// The error as the lines to print. Only a failed check has several, which hold the end of its output.
pub(crate) fn error_lines<'a>(terminal_reason: &str, error: &'a str) -> Vec<&'a str> {
    if terminal_reason == End::CheckFailed.name() { error.lines().collect() } else { vec![error] }
}

/// What to type, if the API does not know a model whose name is close to a known one.
pub(crate) fn model_hint(end: &End, model: &str) -> Option<String> {
    let catalog =
        matches!(end, End::ApiError(error) if error.kind == ModelErrorKind::UnknownModel).then(Catalog::default)?;
    let names = ["opus", "sonnet", "haiku"].into_iter().chain(catalog.models().map(|facts| &*facts.id));
    let (distance, nearest) = names.map(|name| (strsim::osa_distance(&model.to_lowercase(), name), name)).min()?;
    (distance <= 2 && nearest != model).then(|| format!("Did you mean --model {nearest}?"))
}

/// One line that names the first denied call, and the flag that would have allowed the calls.
pub(crate) fn denials_line(denials: &[Denial]) -> Option<String> {
    let first = denials.first()?;
    let subject = first.call.subject().unwrap_or_default();
    let call = format!("{} {subject:.SUBJECT_CHARACTERS$}", first.call.name);
    let denied = match denials.len() {
        1 => format!("1 tool call was denied: {}.", call.trim_end()),
        count => format!("{count} tool calls were denied, the first being {}.", call.trim_end()),
    };
    let mut rules: Vec<String> = Vec::new();
    for rule in denials.iter().flat_map(|denial| &denial.allow_rules).map(|rule| shell_quoted(rule)) {
        if rules.len() < MAX_RULES && !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    Some(if rules.is_empty() {
        format!("{denied} No --allowedTools rule would allow it: {}", first.reason)
    } else {
        format!("{denied} To allow such calls, pass --allowedTools {}", rules.join(" "))
    })
}

fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
