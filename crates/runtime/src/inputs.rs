//! What each option is to a caller that runs many tasks: a path to resolve, a choice that decides outcomes, or neither.

use std::{fmt::Debug, path::PathBuf};

use serde_json::{Value, json};

use crate::Options;

/// The value of an option that names a path or decides what a run makes of its task.
#[derive(Debug)]
pub enum Input<'a> {
    /// A choice that differs from the default.
    Choice(Value),
    /// A file whose content decides the outcome.
    File(&'a mut PathBuf),
    /// JSON that does, or the path of a file that holds it.
    FileOrJson(&'a mut String),
    /// A folder that does.
    Folder(&'a mut PathBuf),
    /// A path that does not.
    OtherPath(&'a mut PathBuf),
}

impl Options {
    /// Every path that a run reads and every choice that decides its outcome, each with the name of its field.
    /// Limits, prices, and where and how a run is reported are left out.
    pub fn inputs(&mut self) -> Vec<(&'static str, Input<'_>)> {
        let mut inputs = Vec::new();
        // The pattern has no `..`, so a new option does not compile until it has a place here.
        macro_rules! sort {
            ($([$($field:ident),*] => $convert:expr,)* left out: [$($other:ident),*],) => {
                let Self { $($($field,)*)* $($other: _,)* } = self;
                $($(inputs.extend($convert($field).into_iter().map(|input| (stringify!($field), input)));)*)*
            };
        }
        sort! {
            [
                model, fallback_models, context_window, betas, system_prompt, append_system_prompt, no_system_context,
                no_user_context, full_context, allowed_tools, disallowed_tools, permission_prompt_tool, fail_on_denial,
                sandbox_network, pass_env, trust_project, bare, strict_mcp_config, agent, disable_slash_commands,
                task_budget, token_budget, until, protect, hosted, tools, skills
            ] => choice,
            [provider, effort, thinking, permission_mode, sandbox, setting_sources] => named_choice,
            [system_prompt_file, append_system_prompt_file] => each(Input::File),
            [settings, managed_settings, agents, json_schema, mcp_configs] => each(Input::FileOrJson),
            [add_dirs, plugin_dirs, plugin_dirs_without_mcp] => each(Input::Folder),
            [ca_file] => each(Input::OtherPath),
            left out: [
                model_price, thinking_display, allow_bypass, resume, fork_session, resume_session_at,
                resume_drops_turn, session_id, name, session_dir, no_session_persistence, max_turns, max_budget,
                timeout, until_timeout, patch, own_files, record, replay, replay_exact, github_step,
                prompt_suggestions, partial_events
            ],
        }
        inputs
    }
}

fn choice<T: Default + PartialEq + serde::Serialize>(value: &T) -> Option<Input<'static>> {
    (*value != T::default()).then(|| Input::Choice(json!(value)))
}

fn named_choice(value: &Option<impl Debug>) -> Option<Input<'static>> {
    value.as_ref().map(|value| Input::Choice(format!("{value:?}").into()))
}

fn each<'a, T: 'a, Values: IntoIterator<Item = &'a mut T>>(
    kind: fn(&'a mut T) -> Input<'a>,
) -> impl Fn(Values) -> Vec<Input<'a>> {
    move |values| values.into_iter().map(kind).collect()
}
