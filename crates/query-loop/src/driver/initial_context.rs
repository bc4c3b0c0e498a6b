//! The entries that a turn records before its prompt: the prefix, the initial context, and a change of folder.

use std::sync::Arc;

use agent_core::{
    Attachment, CancellationToken, Entry, HookEvent, Prefix, RoundContext, Scope, StateChange, ToolSpec,
    context::InitialContext, model::SystemPrompt,
};
use futures_util::future::join_all;

use super::Driver;
use crate::machine::NewEntry;

impl Driver {
    /// Returns the tools' names, and the entries that bring history up to date with the tools and the folder.
    pub(super) async fn turn_preamble(&mut self, scope: &Scope) -> (Vec<String>, Vec<NewEntry>) {
        if self.pending_start.is_some() {
            let model = self.model.clone();
            self.background.spawn(async move { model.warm_up().await });
        }
        // Start hooks may prepare the very files that the context is read from.
        let from_hooks = self.run_start_hooks(scope).await;
        let executor = self.components.executor();
        let round = RoundContext::new(scope.clone(), self.machine.history().state().clone(), Vec::new());
        let preambles = join_all(self.components.preambles.iter().map(|source| source.collect(&round)));
        let (tools, initial, preambles) = tokio::join!(executor.specs(), self.initial_context(scope), preambles);
        let names = tools.iter().map(|tool| tool.name.clone()).chain(executor.deferred_names()).collect();
        let mut entries: Vec<NewEntry> = self.new_prefix(initial.system, tools).into_iter().collect();
        entries.extend(self.new_root());
        let attachments = initial.attachments.into_iter().chain(preambles.into_iter().flatten());
        entries.extend(attachments.chain(from_hooks).map(NewEntry::from));
        (names, entries)
    }

    /// Publishes the size of history as the next prompt would find it, and records nothing.
    pub(crate) async fn measure(&mut self) {
        self.apply_steering();
        let (_, entries) = self.turn_preamble(&self.scope(CancellationToken::new())).await;
        self.publish_usage_of(&self.history_with(entries));
    }

    /// Context is gathered once for a conversation; later turns and resumes use what was stored.
    async fn initial_context(&self, scope: &Scope) -> InitialContext {
        match (self.machine.history().prefix(), &self.components.context) {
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

    /// A new prefix if the tools changed during the turn, as an MCP server's may after a tool call.
    pub(super) async fn changed_tools(&self) -> Option<NewEntry> {
        let stored = self.machine.history().prefix().filter(|_| self.components.executor().is_stale())?;
        self.new_prefix(stored.system().clone(), self.components.executor().specs().await)
    }

    fn new_prefix(&self, mut system: SystemPrompt, tools: Vec<ToolSpec>) -> Option<NewEntry> {
        for part in [&mut system.fixed, &mut system.appended, &mut system.snapshot] {
            self.components.secrets.mask_string(part);
        }
        let prefix = Arc::new(Prefix::new(system, tools));
        (self.machine.history().prefix() != Some(&prefix)).then(|| Entry::Prefix(prefix).into())
    }

    fn new_root(&self) -> Option<NewEntry> {
        let root = &self.components.root;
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
            let event = if self.components.subagent.is_some() {
                HookEvent::SubagentStart
            } else {
                HookEvent::SessionStart(source)
            };
            let hooks = self.hook(event, scope).await;
            (self.start_hook_context, self.start_hook_stop) = (hooks.context, hooks.stop);
            self.pending_start = None;
        }
        self.start_hook_context.iter().map(Attachment::rules).collect()
    }
}
