use std::sync::Arc;

use tokio::sync::mpsc;

use crate::{Event, EventKind};

/// How far producers may run ahead of the consumer before they wait.
const EVENT_BUFFER: usize = 16;

/// Sends events to the engine's consumer. Sending waits while the consumer is behind, so a slow one costs time and not
/// memory.
#[derive(Clone, derive_more::Debug)]
#[debug("EventSender")]
pub struct EventSender {
    sender: mpsc::Sender<Event>,
    inspector: Option<Inspector>,
}

type Inspector = Arc<dyn Fn(&Event) + Send + Sync>;

impl EventSender {
    /// A sender, and the receiver for its consumer.
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(EVENT_BUFFER);
        (Self { sender, inspector: None }, receiver)
    }

    /// Calls `inspector` with each event when it is sent, however far behind the consumer is.
    #[must_use]
    pub fn inspect(self, inspector: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { inspector: Some(Arc::new(inspector)), ..self }
    }

    /// A sender whose events are dropped.
    pub fn discarding() -> Self {
        Self::channel().0
    }

    /// Sends an event with a new id and the current time.
    pub async fn emit(&self, kind: EventKind) {
        self.send(Event::now(kind)).await;
    }

    /// Sends a notice for the user.
    pub async fn notice(&self, text: impl Into<String>) {
        self.emit(EventKind::Notice(text.into())).await;
    }

    /// Sends an event as it is.
    pub async fn send(&self, event: Event) {
        if let Some(inspector) = &self.inspector {
            inspector(&event);
        }
        // A closed channel means that the engine is being dropped, so the event has no reader.
        let _ = self.sender.send(event).await;
    }
}
