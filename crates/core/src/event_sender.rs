use tokio::sync::mpsc;

use crate::{Event, EventKind};

/// How far producers may run ahead of the consumer before they wait.
const EVENT_BUFFER: usize = 16;

/// Where parts report events. Sending waits while the consumer is behind, so a slow one costs time and not memory.
#[derive(Clone, Debug)]
pub struct Events(mpsc::Sender<Event>);

impl Events {
    /// A sender and its consumer's end.
    pub fn channel() -> (Self, mpsc::Receiver<Event>) {
        let (sender, receiver) = mpsc::channel(EVENT_BUFFER);
        (Self(sender), receiver)
    }

    /// A sender whose events are dropped.
    pub fn unheard() -> Self {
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

    /// Waits until the consumer has taken all that was sent.
    pub async fn delivered(&self) {
        let _ = self.0.reserve_many(EVENT_BUFFER).await;
    }

    /// Passes an event on.
    pub async fn send(&self, event: Event) {
        // With the consumer gone, the work is being dropped too.
        let _ = self.0.send(event).await;
    }
}
