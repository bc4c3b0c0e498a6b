//! Tells the model of the variables that the sandbox withholds.

use agent_process::Sandbox;

/// Explains a missing variable where the command or its output names it.
pub(super) fn withheld_note(sandbox: Option<&Sandbox>, texts: [&str; 2]) -> Option<String> {
    let is_named = |name: &&str| {
        let mut words = texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
        texts.iter().any(|text| text.contains(name)) && words.any(|word| word == *name)
    };
    let names = sandbox?.withheld().iter().map(String::as_str).filter(is_named).collect::<Vec<_>>().join(", ");
    (!names.is_empty()).then(|| {
        format!("The sandbox withholds {names} from commands. Only the user can change that, with --pass-env.")
    })
}
