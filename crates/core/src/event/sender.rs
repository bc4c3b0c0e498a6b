use std::{fmt, sync::Arc};

use tokio::sync::mpsc;

use crate::{Event, EventKind};

/// How far producers may run ahead of the consumer before they wait.
const EVENT_BUFFER: usize = 16;

/// Where parts report events. Sending waits while the consumer is behind, so a slow one costs time and not memory.
#[derive(Clone)]
pub struct EventSender {
    sender: mpsc::Sender<Event>,
    inspector: Option<Inspector>,
}

type Inspector = Arc<dyn Fn(&Event) + Send + Sync>;

impl EventSender {
    /// A sender and its consumer's end.
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(EVENT_BUFFER);
        (Self { sender, inspector: None }, receiver)
    }

    /// Shows `inspector` each event as it is sent, however far behind the consumer is.
    #[must_use]
    pub fn inspect(self, inspector: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { inspector: Some(Arc::new(inspector)), ..self }
    }

    /// A sender whose events are dropped.
    pub fn discarding() -> Self {
        Self::channel().0
    }

    /// Reports something that happens now.
    pub async fn emit(&self, kind: EventKind) {
        self.send(Event::now(kind)).await;
    }

    /// Reports something that the user should know.
    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(EventKind::Notice(text.into())).await;
    }

    /// Passes an event on.
    pub async fn send(&self, event: Event) {
        if let Some(inspector) = &self.inspector {
            inspector(&event);
        }
        // With the consumer gone, the work is being dropped too.
        let _ = self.sender.send(event).await;
    }
}

impl fmt::Debug for EventSender {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Events").finish_non_exhaustive()
    }
}
