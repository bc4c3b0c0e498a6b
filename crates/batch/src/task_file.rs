//! Splits a file of tasks into one JSON text for each.

use agent_core::json::to_strict;
use serde_json::value::RawValue;

use crate::BadLine;

/// Each task's JSON without comments, with the number of the line on which it starts.
pub(crate) fn entries(text: &str) -> Result<Vec<(usize, String)>, BadLine> {
    let whole = to_strict(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"));
    if whole.trim_start().starts_with('[') {
        return items(&whole);
    }
    let is_table = |(_, line): &(usize, &str)| line.contains([',', ';', '\t']) && !line.trim_start().starts_with("//");
    let has_object = lines(text).any(|(_, line)| line.trim_start().starts_with('{'));
    if let Some((number, _)) = lines(text).find(is_table).filter(|_| !has_object && !whole.trim().is_empty()) {
        let problem = "this looks like CSV; tasks are JSON, one object on each line or in one array".to_owned();
        return Err(BadLine { number, problem });
    }
    // Each line is stripped alone, so that a quote that is missing in one cannot affect the next.
    let stripped = lines(text).map(|(number, line)| (number, to_strict(line)));
    Ok(stripped.filter(|(_, line)| !line.trim().is_empty()).collect())
}

fn items(array: &str) -> Result<Vec<(usize, String)>, BadLine> {
    let items: Vec<&RawValue> = serde_json::from_str(array).map_err(|error| BadLine {
        number: error.line(),
        problem: format!("the array of tasks is not JSON: {error}"),
    })?;
    let (mut number, mut counted) = (1, 0);
    let numbered = items.into_iter().map(|item| {
        let start = item.get().as_ptr().addr() - array.as_ptr().addr();
        number += array[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        (number, item.get().to_owned())
    });
    Ok(numbered.collect())
}

/// The lines that are not blank, with their numbers. Files that were joined may each have brought a byte order mark.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..).zip(all.map(|line| line.trim_start_matches('\u{feff}').trim_end())).filter(|(_, line)| !line.is_empty())
}
