use std::{sync::Arc, time::Duration};

use rustix::process::Pid;

use crate::registry::{ProcessRegistry, Tag};

/// Reading about a process that is stuck in the kernel can get stuck too.
const SEARCH_WAIT: Duration = Duration::from_secs(2);

/// The processes of one command, wherever they have moved. It neither owns nor ends them.
#[derive(Clone, derive_more::Debug)]
#[debug("Descendants({group:?})")]
pub struct Descendants {
    pub(crate) registry: Arc<ProcessRegistry>,
    pub(crate) group: Pid,
    pub(crate) tag: Tag,
}

impl Descendants {
    /// Whether any of them still runs. Without `/proc`, only the command's process group is seen.
    pub async fn any_alive(&self) -> bool {
        let Self { registry, group, tag } = self.clone();
        let search = tokio::task::spawn_blocking(move || registry.has_processes(group, tag));
        matches!(tokio::time::timeout(SEARCH_WAIT, search).await, Ok(Ok(true)))
    }
}
