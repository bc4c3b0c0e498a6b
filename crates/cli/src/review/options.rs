//! Turns the caller's options into those of a conversation that reviews.

use std::path::{Path, PathBuf};

use agent_core::tool::names::{BASH, GLOB, GREP, READ};
use agent_review::{ANSWER_SCHEMA, INSTRUCTIONS};
use agent_runtime::{Input, Options, SandboxMode, SetupError};

pub(super) fn for_review(mut options: Options) -> Result<Options, SetupError> {
    let refused = [
        (options.resume.is_some(), "--continue, --resume or --session", "it starts its own conversations"),
        (options.json_schema.is_some(), "--json-schema", "it has its own schema"),
        (!options.until.is_empty(), "--until", "it changes nothing"),
        (options.patch.is_some(), "--patch", "it changes nothing"),
    ];
    if let Some((_, flag, why)) = refused.into_iter().find(|(is_given, ..)| *is_given) {
        return Err(SetupError::new(flag, format!("a review cannot use it, since {why}")));
    }
    make_paths_absolute(&mut options)?;

    // No permission rule or mode can make these tools write. Only the kernel can promise that of a command.
    options.sandbox = options.sandbox.map(|_| SandboxMode::ReadOnly);
    let tools = [READ, GREP, GLOB].into_iter().chain(options.sandbox.map(|_| BASH)).map(String::from);
    options.tools = Some(tools.filter(|tool| options.tools.as_ref().is_none_or(|list| list.contains(tool))).collect());
    options.strict_mcp_config = true;
    options.track_changes = false;
    options.json_schema = Some(ANSWER_SCHEMA.to_owned());
    let own = options.system_prompt.take().map(|text| format!("{text}\n\n")).unwrap_or_default();
    options.system_prompt = Some(own + INSTRUCTIONS);
    Ok(options)
}

/// The conversations work at the top of the repository, wherever the review was started.
fn make_paths_absolute(options: &mut Options) -> Result<(), SetupError> {
    let here = std::env::current_dir().map_err(|error| SetupError::caused_by("the working directory", error))?;
    let resolve = |path: &mut PathBuf| {
        if !path.starts_with("~") {
            *path = here.join(&*path);
        }
    };
    for (_, input) in options.inputs() {
        match input {
            Input::File(path) | Input::Folder(path) | Input::OtherPath(path) => resolve(path),
            Input::FileOrJson(value) if Path::new(value).exists() => *value = here.join(&*value).display().to_string(),
            _ => {}
        }
    }
    [&mut options.session_dir, &mut options.record, &mut options.replay].into_iter().flatten().for_each(resolve);
    Ok(())
}
