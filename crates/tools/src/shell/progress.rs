//! Shortens progress bars, which redraw one line after each carriage return.

use std::borrow::Cow;

/// The text with each progress bar in its last state. Other carriage returns stay, since a file may end its lines so.
pub(crate) fn last_states(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.split_inclusive('\n').map(last_state).collect::<String>().into()
    } else {
        text.into()
    }
}

fn last_state(line: &str) -> Cow<'_, str> {
    let content = line.trim_end_matches(['\r', '\n']);
    let states: Vec<_> = content.split('\r').filter(|state| !state.trim().is_empty()).collect();
    let is_redrawn = |pair: &[&str]| pair[0].contains('%') || first_word(pair[0]) == first_word(pair[1]);
    let redrawn = states.windows(2).filter(|pair| is_redrawn(pair)).count();
    match states.last() {
        Some(last) if redrawn >= 2 && 2 * redrawn >= states.len() => {
            let end = if line.ends_with('\n') { "\n" } else { "" };
            format!("{} [after {} earlier states, each ended by \\r]{end}", last.trim_end(), states.len() - 1).into()
        }
        _ => line.into(),
    }
}

fn first_word(state: &str) -> Option<&str> {
    state.split(|character: char| !character.is_alphabetic()).find(|word| !word.is_empty())
}
