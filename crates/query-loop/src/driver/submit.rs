//! From a caller's prompt to the machine's first input.

use agent_core::{
    Attachment, Behavior, Block, CancellationToken, Effort, End, EventKind, HookEvent, PermissionUpdate, Scope,
    TurnInfo, TurnOverrides, TurnResult, UserEntry, parse_slash_command, text_of,
};

use super::{Driver, Work, commands::LocalCommand};
use crate::{
    Prompt,
    machine::{Addition, Input},
};

/// A prompt that hooks have let through, expanded.
#[derive(Default)]
pub(super) struct Admitted {
    pub additions: Vec<Addition>,
    overrides: TurnOverrides,
}

/// How a submit goes on once its input is handled.
pub(super) enum Start {
    Machine(Input),
    Done(Box<TurnResult>),
}

impl Driver {
    pub(super) async fn submit(&mut self, prompt: Prompt, cancel: &CancellationToken, work: &mut Work) -> TurnResult {
        // A turn that was dropped left its rules behind.
        let _ = self.handle.update_policy(&PermissionUpdate::EndTurn);
        self.take_steering();
        let (scope, prompt_id) = (self.scope(cancel.clone()), prompt.id);
        let mut result = match cancel.run_until_cancelled(self.start(prompt, &scope)).await {
            Some(Start::Machine(input)) => {
                self.start_context.clear();
                if let Input::Begin { additions, .. } = &input {
                    work.note_changes(additions);
                }
                self.run_machine(input, cancel, work).await
            }
            Some(Start::Done(result)) => *result,
            None => {
                let (end, error) = self.halt_cause().explained(false);
                self.result_of(end, error)
            }
        };
        if result.prompt_ids.is_empty() {
            result.prompt_ids.extend(prompt_id);
        }
        result
    }

    async fn start(&mut self, prompt: Prompt, scope: &Scope) -> Start {
        let (tools, mut additions) = self.open(scope).await;
        let mut info = TurnInfo::new(scope.session_id, &scope.root, self.machine.model());
        (info.permission_mode, info.tools) = (scope.permission_mode, tools);
        info.commands = self.commands().await.into_iter().map(|command| command.name).collect();
        self.events.emit(EventKind::TurnStarted(info)).await;
        for notice in std::mem::take(&mut self.parts.notices) {
            self.events.notice(notice).await;
        }
        if let Some(reason) = self.start_stop.take() {
            return Start::Done(Box::new(
                self.result_of(End::HookStopped, format!("A hook stopped the run: {reason}")),
            ));
        }
        if let Some(command) = LocalCommand::in_prompt(&prompt) {
            return self.run_local_command(command, additions, scope).await;
        }
        match self.new_baseline(scope).await {
            Ok(baseline) => additions.extend(baseline),
            Err(error) => return Start::Done(Box::new(self.result_of(End::PatchFailed, error))),
        }
        if prompt.content.is_empty() && self.machine.open_question().is_some() {
            return Start::Machine(Input::Begin { additions, overrides: TurnOverrides::default() });
        }
        let store_only = prompt.store_only;
        match self.admit_prompt(prompt, scope).await {
            Ok(mut admitted) => {
                additions.append(&mut admitted.additions);
                let overrides = admitted.overrides;
                Start::Machine(if store_only { Input::Store(additions) } else { Input::Begin { additions, overrides } })
            }
            Err((end, error)) => Start::Done(Box::new(self.result_of(end, error))),
        }
    }

    pub(super) async fn admit_prompt(&mut self, prompt: Prompt, scope: &Scope) -> Result<Admitted, (End, String)> {
        let rejected = |why: String| (End::PromptRejected, why);
        let text = text_of(&prompt.content);
        let mut hooks_context = Vec::new();
        if self.parts.subagent.is_none() {
            let verdict = self.hook(HookEvent::UserPromptSubmit(&text), scope).await;
            if let Some(objection) = verdict.objection.or(verdict.stop) {
                return Err(rejected(format!("A hook blocked the prompt: {objection}")));
            }
            hooks_context = verdict.context;
        }

        let mut admitted = Admitted::default();
        let mut content = Vec::new();
        for block in prompt.content {
            match block.as_text().filter(|_| !prompt.verbatim) {
                Some(text) => content
                    .extend(self.expand(text, scope, &mut admitted).await.map_err(rejected)?.unwrap_or(vec![block])),
                None => content.push(block),
            }
        }
        let is_sendable = |block: &Block| {
            !block.is_blank() && !block.is_thinking() && !matches!(block, Block::ToolUse(_) | Block::ToolResult(_))
        };
        content.retain(is_sendable);
        if content.is_empty() {
            return Err(rejected("The prompt is blank.".to_owned()));
        }
        let asks_for_effort = |word: &str| word.eq_ignore_ascii_case("ultrathink");
        if !prompt.verbatim && text_of(&content).split(|c: char| !c.is_alphanumeric()).any(asks_for_effort) {
            admitted.overrides.effort = Some(Effort::Max);
        }
        self.add_turn_rules(&admitted.overrides).map_err(rejected)?;
        self.parts.attachments.iter().for_each(|source| source.prefetch(&text));

        let mut entry = UserEntry::prompt(content);
        entry.hidden = prompt.hidden;
        admitted.additions.extend(hooks_context.into_iter().map(|text| Addition::from(Attachment::note(text))));
        admitted.additions.push(Addition { id: prompt.id, ..entry.into() });
        Ok(admitted)
    }

    async fn expand(&self, text: &str, scope: &Scope, admitted: &mut Admitted) -> Result<Option<Vec<Block>>, String> {
        for expander in &self.parts.expanders {
            let Some(expansion) = expander.expand(text, scope).await? else { continue };
            admitted.additions.extend(expansion.attachments.into_iter().map(Addition::from));
            if expansion.replacement.is_some() {
                admitted.overrides = expansion.overrides;
                return Ok(expansion.replacement);
            }
        }
        if let Some((name, _)) = parse_slash_command(text) {
            self.events.notice(format!("There is no command /{name:.128}, so the prompt is sent as it is.")).await;
        }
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
