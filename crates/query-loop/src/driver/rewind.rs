//! Undoes changes to files between turns.

use agent_core::{CancellationToken, PartError, turn::Rewind};

use super::Driver;

impl Driver {
    pub(crate) async fn rewind_files(&mut self, kept: usize, dry_run: bool) -> Result<Rewind, PartError> {
        let tracker = self.components.tracker.clone().ok_or("file checkpointing is not enabled")?;
        let scope = self.scope(CancellationToken::new());
        tracker.begin(self.machine.history().state(), &scope).await?;
        let rewound = tracker.rewind(kept, dry_run, &scope).await;
        // The journal and the patch follow at once, or a resume would put the undone work back.
        let change = tracker.change(false, &scope).await;
        self.sync().await.map_err(|error| format!("the session cannot be saved: {error}"))?;
        change.and(rewound)
    }
}
