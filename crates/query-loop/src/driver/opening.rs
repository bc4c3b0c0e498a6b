//! What a turn records before its prompt: the prefix, the opening context, and news of a move.

use std::sync::Arc;

use agent_core::{
    Attachment, CancellationToken, Entry, HookEvent, Prefix, Scope, StateChange, ToolSpec, context::InitialContext,
    model::SystemPrompt,
};

use super::Driver;
use crate::machine::Addition;

impl Driver {
    /// The tools on offer, and the entries that bring history up to date with them and with this machine.
    pub(super) async fn open(&mut self, scope: &Scope) -> (Vec<String>, Vec<Addition>) {
        if self.pending_start.is_some() {
            let model = self.parts.model.clone();
            self.background.spawn(async move { model.warm_up().await });
        }
        // Start hooks may prepare the very files that the context is read from.
        let from_hooks = self.run_start_hooks(scope).await;
        let (tools, opening) = tokio::join!(self.parts.executor.specs(), self.opening(scope));
        let names = tools.iter().map(|tool| tool.name.clone()).collect();
        let mut additions: Vec<Addition> = self.new_prefix(opening.system, tools).into_iter().collect();
        additions.extend(self.new_root());
        additions.extend(opening.attachments.into_iter().chain(from_hooks).map(Addition::from));
        (names, additions)
    }

    /// Publishes the size of history as the next prompt would find it, and records nothing.
    pub(crate) async fn measure(&mut self) {
        self.take_steering();
        let (_, additions) = self.open(&self.scope(CancellationToken::new())).await;
        self.publish_usage_of(&self.history_with(additions));
    }

    /// Context is gathered once for a conversation; later turns and resumes use what was stored.
    async fn opening(&self, scope: &Scope) -> InitialContext {
        match (self.machine.history().prefix(), &self.parts.context) {
            (None, Some(context)) => context.gather(scope).await,
            (None, None) => InitialContext::default(),
            (Some(stored), context) => {
                let stored = stored.system();
                let chosen = context.as_ref().and_then(|context| context.chosen_prompt());
                let system = chosen.map(|chosen| chosen.with_snapshot(&stored.snapshot));
                InitialContext::new(system.unwrap_or_else(|| stored.clone()), Vec::new())
            }
        }
    }

    /// The entry for a list of tools that has changed in mid-turn, as a call may make a server's do.
    pub(super) async fn changed_tools(&self) -> Option<Addition> {
        let stored = self.machine.history().prefix().filter(|_| self.parts.executor.is_stale())?;
        self.new_prefix(stored.system().clone(), self.parts.executor.specs().await)
    }

    fn new_prefix(&self, mut system: SystemPrompt, tools: Vec<ToolSpec>) -> Option<Addition> {
        for part in [&mut system.fixed, &mut system.appended, &mut system.snapshot] {
            self.parts.secrets.mask_string(part);
        }
        let prefix = Arc::new(Prefix::new(system, tools));
        (self.machine.history().prefix() != Some(&prefix)).then(|| Entry::Prefix(prefix).into())
    }

    fn new_root(&self) -> Option<Addition> {
        let root = &self.parts.root;
        let change = StateChange::Root(root.clone());
        match &self.machine.history().state().root {
            Some(former) if former == root => None,
            Some(former) => {
                let (former, root) = (former.display(), root.display());
                let news = format!(
                    "This conversation now runs in {root}, no longer in {former}. Use paths under the new folder. \
                     Outputs that were saved to files earlier may be gone."
                );
                Some(Attachment::rules(news).with(change).into())
            }
            None => Some(Entry::State(vec![change]).into()),
        }
    }

    async fn run_start_hooks(&mut self, scope: &Scope) -> Vec<Attachment> {
        if let Some(source) = self.pending_start {
            let event =
                if self.parts.subagent.is_some() { HookEvent::SubagentStart } else { HookEvent::SessionStart(source) };
            let verdict = self.hook(event, scope).await;
            (self.start_context, self.start_stop) = (verdict.context, verdict.stop);
            self.pending_start = None;
        }
        self.start_context.iter().map(Attachment::rules).collect()
    }
}
