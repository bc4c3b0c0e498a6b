//! From a caller's prompt to the machine's first input.

use agent_core::{
    Attachment, Behavior, Block, Effort, EventKind, HookEvent, Scope, StateChange, UserEntry,
    context::{TurnOverrides, parse_slash_command},
    event::TurnInfo,
    permission::PermissionUpdate,
    text_of,
};

use super::{Driver, Work, commands::LocalCommand};
use crate::{
    Prompt,
    machine::{Addition, Early, Input},
};

/// A prompt that hooks have let through, expanded.
#[derive(Default)]
pub(super) struct Admitted {
    pub additions: Vec<Addition>,
    overrides: TurnOverrides,
    /// The name, if a text of the prompt is nothing but a slash command that does not exist.
    unknown_command: Option<String>,
}

impl Driver {
    pub(super) async fn submit(&mut self, prompt: Prompt, work: &mut Work) -> Input {
        // A turn that was dropped left its rules behind.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        self.take_steering();
        let scope = self.scope(work.cancel.clone());
        let started = scope.cancel.run_until_cancelled(self.start(prompt, &scope)).await;
        match started.unwrap_or_else(|| Err(Early::Halted(self.halt_cause()))) {
            Ok(input) => {
                self.start_context.clear();
                if let Input::Begin { additions, .. } = &input {
                    work.note_changes(additions);
                }
                input
            }
            Err(early) => Input::Early(early),
        }
    }

    async fn start(&mut self, prompt: Prompt, scope: &Scope) -> Result<Input, Early> {
        let (tools, mut additions) = self.open(scope).await;
        let mut info = TurnInfo::new(scope.session_id, &scope.root, self.machine.model());
        (info.permission_mode, info.tools) = (scope.permission_mode, tools);
        info.commands = self.commands().await.into_iter().map(|command| command.name).collect();
        self.events.emit(EventKind::TurnStarted(info)).await;
        for notice in std::mem::take(&mut self.parts.notices) {
            self.events.notice(notice).await;
        }
        if let Some(reason) = self.start_stop.take() {
            return Err(Early::HookStopped(reason));
        }
        let command = LocalCommand::in_prompt(&prompt);
        // A built-in command changes no file, but its success too depends on the final checks.
        if command.is_none() || !self.parts.final_checks.is_empty() {
            additions.extend(self.begin_tracking(scope).await.map_err(Early::TrackingFailed)?);
            additions.extend(self.begin_checks(scope).await.map_err(Early::CheckFailed)?);
        }
        if let Some(command) = command {
            return self.run_local_command(command, additions, scope).await;
        }
        if prompt.content.is_empty() && self.machine.open_question().is_some() {
            return Ok(Input::Begin { additions, overrides: TurnOverrides::default() });
        }
        let store_only = prompt.store_only;
        let mut admitted = self.admit_prompt(prompt, scope).await.map_err(Early::Rejected)?;
        if let Some(name) = admitted.unknown_command.filter(|_| !store_only) {
            return Err(Early::UnknownCommand(name));
        }
        additions.append(&mut admitted.additions);
        Ok(if store_only { Input::Store(additions) } else { Input::Begin { additions, overrides: admitted.overrides } })
    }

    /// Prepares the checks, and gives what they have to tell the model that it has not been told yet.
    async fn begin_checks(&self, scope: &Scope) -> Result<Vec<Addition>, String> {
        let mut additions = Vec::new();
        for check in self.parts.stop_checks.iter().chain(&self.parts.final_checks) {
            let Some(text) = check.begin(scope).await? else { continue };
            let key = format!("check:{}", self.parts.secrets.mask(&text));
            if !self.machine.history().state().told.contains(&key) {
                additions.push(Attachment::rules(text).with(StateChange::Told(key)).into());
            }
        }
        Ok(additions)
    }

    pub(super) async fn admit_prompt(&mut self, prompt: Prompt, scope: &Scope) -> Result<Admitted, String> {
        let text = text_of(&prompt.content);
        let mut hooks_context = Vec::new();
        if self.parts.subagent.is_none() {
            let verdict = self.hook(HookEvent::UserPromptSubmit(&text), scope).await;
            if let Some(objection) = verdict.objection.or(verdict.stop) {
                return Err(format!("A hook blocked the prompt: {objection}"));
            }
            hooks_context = verdict.context;
        }

        let mut admitted = Admitted::default();
        let mut content = Vec::new();
        for block in prompt.content {
            match block.as_text().filter(|_| !prompt.verbatim) {
                Some(text) => content.extend(self.expand(text, scope, &mut admitted).await?.unwrap_or(vec![block])),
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
            admitted.overrides.effort = Some(Effort::Max);
        }
        self.add_turn_rules(&admitted.overrides)?;
        self.parts.attachments.iter().for_each(|source| source.prefetch(&text));

        let mut entry = UserEntry::prompt(content);
        entry.hidden = prompt.hidden;
        admitted.additions.extend(hooks_context.into_iter().map(|text| Addition::from(Attachment::note(text))));
        admitted.additions.push(Addition { id: prompt.id, ..entry.into() });
        Ok(admitted)
    }

    async fn expand(
        &mut self,
        text: &str,
        scope: &Scope,
        admitted: &mut Admitted,
    ) -> Result<Option<Vec<Block>>, String> {
        for expander in self.parts.expanders.clone() {
            // A skill may run as a subagent.
            let Some(expansion) = self.recording_during(expander.expand(text, scope)).await? else { continue };
            admitted.additions.extend(expansion.attachments.into_iter().map(Addition::from));
            if expansion.replacement.is_some() {
                admitted.overrides = expansion.overrides;
                return Ok(expansion.replacement);
            }
        }
        let fault = match parse_slash_command(text) {
            None => return Ok(None),
            Some((name, _)) if LocalCommand::exists(name) => format!("/{name} is a command only when it stands alone"),
            Some((name, "")) => {
                admitted.unknown_command = Some(name.to_owned());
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
