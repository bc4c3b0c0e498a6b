//! Keeps an open permission prompt on record, so that a resume can ask again.

use std::sync::Arc;

use agent_core::{Approval, Approver, Entry, Journal, Question, Record, Scope, StateChange, ToolUse, async_trait};

pub(crate) struct OnRecord {
    pub approver: Arc<dyn Approver>,
    pub journal: Arc<dyn Journal>,
}

impl OnRecord {
    async fn record(&self, asking: Option<&str>) -> std::io::Result<()> {
        self.journal.append(&[Record::now(Entry::State(vec![StateChange::Asking(asking.map(str::to_owned))]))]).await
    }
}

#[async_trait]
impl Approver for OnRecord {
    async fn approve(&self, call: &ToolUse, question: &Question, scope: &Scope) -> Approval {
        // A subagent does not outlive its process, so neither does its question.
        if scope.subagent.is_some() || self.record(Some(&call.id)).await.is_err() {
            return self.approver.approve(call, question, scope).await;
        }
        let approval = self.approver.approve(call, question, scope).await;
        // Until the answer is on record the call must not start, or a resume could run it a second time.
        match self.record(None).await {
            Ok(()) => approval,
            Err(error) => Approval::interrupt(format!("the answer could not be saved: {error}")),
        }
    }
}
