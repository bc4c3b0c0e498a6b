//! Turns a caller's prompt into the machine's first input.

use agent_core::{
    Attachment, Behavior, Block, Effort, EventKind, HookEvent, Scope, StateChange, UserEntry,
    context::{TurnOverrides, parse_slash_command},
    event::TurnInfo,
    permission::PermissionUpdate,
    text_of,
};

use super::{ActiveTurn, Driver, commands::LocalCommand};
use crate::{
    Prompt,
    machine::{EarlyEnd, Input, NewEntry},
};

/// A prompt that hooks have accepted and expanders have expanded.
#[derive(Default)]
pub(super) struct PreparedPrompt {
    pub entries: Vec<NewEntry>,
    overrides: TurnOverrides,
    /// The name, if a text of the prompt is nothing but a slash command that does not exist.
    unknown_command: Option<String>,
}

impl Driver {
    pub(super) async fn submit(&mut self, prompt: Prompt, turn: &mut ActiveTurn) -> Input {
        // A dropped turn may have left its temporary permission rules behind.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        self.apply_steering();
        let scope = self.scope(turn.cancel.clone());
        let started = scope.cancel.run_until_cancelled(self.start(prompt, &scope)).await;
        match started.unwrap_or_else(|| Err(EarlyEnd::Halted(self.halt_cause()))) {
            Ok(input) => {
                self.start_hook_context.clear();
                if let Input::Begin { entries, .. } = &input {
                    turn.note_changes(entries);
                }
                input
            }
            Err(early) => Input::EndEarly(early),
        }
    }

    async fn start(&mut self, prompt: Prompt, scope: &Scope) -> Result<Input, EarlyEnd> {
        let (tools, mut entries) = self.turn_preamble(scope).await;
        let mut info = TurnInfo::new(scope.session_id, &scope.root, self.machine.model());
        (info.permission_mode, info.tools) = (scope.permission_mode, tools);
        info.commands = self.commands().await.into_iter().map(|command| command.name).collect();
        self.events.emit(EventKind::TurnStarted(info)).await;
        for notice in std::mem::take(&mut self.components.notices) {
            self.events.notice(notice).await;
        }
        if let Some(reason) = self.start_hook_stop.take() {
            return Err(EarlyEnd::HookStopped(reason));
        }
        let command = LocalCommand::in_prompt(&prompt);
        // A built-in command changes no file, but its success too depends on the final checks.
        if command.is_none() || !self.components.final_checks.is_empty() {
            entries.extend(self.begin_tracking(scope).await.map_err(EarlyEnd::TrackingFailed)?);
            entries.extend(self.begin_checks(scope).await.map_err(EarlyEnd::CheckFailed)?);
        }
        if let Some(command) = command {
            return self.run_local_command(command, entries, scope).await;
        }
        if prompt.content.is_empty() && self.machine.open_question().is_some() {
            return Ok(Input::Begin { entries, overrides: TurnOverrides::default() });
        }
        let store_only = prompt.store_only;
        let mut prepared = self.prepare_prompt(prompt, scope).await.map_err(EarlyEnd::Rejected)?;
        if let Some(name) = prepared.unknown_command.filter(|_| !store_only) {
            return Err(EarlyEnd::UnknownCommand(name));
        }
        entries.append(&mut prepared.entries);
        Ok(if store_only { Input::Store(entries) } else { Input::Begin { entries, overrides: prepared.overrides } })
    }

    /// Prepares the checks, and returns those of their instructions that the model has not had yet.
    pub(super) async fn begin_checks(&self, scope: &Scope) -> Result<Vec<NewEntry>, String> {
        let mut entries = Vec::new();
        for check in self.components.stop_checks.iter().chain(&self.components.final_checks) {
            let Some(text) = check.begin(scope).await? else { continue };
            let key = format!("check:{}", self.components.secrets.mask(&text));
            if !self.machine.history().state().announced.contains(&key) {
                entries.push(Attachment::rules(text).with(StateChange::Announced(key)).into());
            }
        }
        Ok(entries)
    }

    pub(super) async fn prepare_prompt(&mut self, prompt: Prompt, scope: &Scope) -> Result<PreparedPrompt, String> {
        let text = text_of(&prompt.content);
        let mut hooks_context = Vec::new();
        if self.components.subagent.is_none() {
            let hooks = self.hook(HookEvent::UserPromptSubmit(&text), scope).await;
            if let Some(objection) = hooks.objection.or(hooks.stop) {
                return Err(format!("A hook blocked the prompt: {objection}"));
            }
            hooks_context = hooks.context;
        }

        let mut prepared = PreparedPrompt::default();
        let mut content = Vec::new();
        for block in prompt.content {
            match block.as_text().filter(|_| !prompt.verbatim) {
                Some(text) => content.extend(self.expand(text, scope, &mut prepared).await?.unwrap_or(vec![block])),
                None => content.push(block),
            }
        }
        let is_sendable = |block: &Block| {
            !block.is_blank() && !block.is_thinking() && !matches!(block, Block::ToolUse(_) | Block::ToolResult(_))
        };
        content.retain(is_sendable);
        if content.is_empty() {
            return Err("The prompt is blank.".to_owned());
        }
        let asks_for_effort = |word: &str| word.eq_ignore_ascii_case("ultrathink");
        if !prompt.verbatim && text_of(&content).split(|c: char| !c.is_alphanumeric()).any(asks_for_effort) {
            prepared.overrides.effort = Some(Effort::Max);
        }
        self.add_turn_rules(&prepared.overrides)?;
        self.components.attachments.iter().for_each(|source| source.prefetch(&text));

        let mut entry = UserEntry::prompt(content);
        entry.hidden = prompt.hidden;
        prepared.entries.extend(hooks_context.into_iter().map(|text| NewEntry::from(Attachment::note(text))));
        prepared.entries.push(NewEntry { id: prompt.id, ..entry.into() });
        Ok(prepared)
    }

    async fn expand(
        &mut self,
        text: &str,
        scope: &Scope,
        prepared: &mut PreparedPrompt,
    ) -> Result<Option<Vec<Block>>, String> {
        for expander in self.components.expanders.clone() {
            // A skill may run as a subagent.
            let Some(expansion) = self.journal_during(expander.expand(text, scope)).await? else { continue };
            prepared.entries.extend(expansion.attachments.into_iter().map(NewEntry::from));
            if expansion.replacement.is_some() {
                prepared.overrides = expansion.overrides;
                return Ok(expansion.replacement);
            }
        }
        let fault = match parse_slash_command(text) {
            None => return Ok(None),
            Some((name, _)) if LocalCommand::exists(name) => format!("/{name} is a command only when it stands alone"),
            Some((name, "")) => {
                prepared.unknown_command = Some(name.to_owned());
                return Ok(None);
            }
            Some((name, _)) => format!("There is no command /{name:.128}"),
        };
        self.events.notice(format!("{fault}, so the prompt is sent as it is.")).await;
        Ok(None)
    }

    pub(super) fn add_turn_rules(&self, overrides: &TurnOverrides) -> Result<(), String> {
        let rules = [(Behavior::Deny, &overrides.disallowed_tools), (Behavior::Allow, &overrides.allowed_tools)];
        rules.into_iter().filter(|(_, rules)| !rules.is_empty()).try_for_each(|(behavior, rules)| {
            let update = PermissionUpdate::TurnRules(behavior, rules.clone());
            self.handle
                .update_policy(&update)
                .map_err(|error| format!("The command's tool rules cannot be applied: {error}"))
        })
    }
}
