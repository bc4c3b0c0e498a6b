use std::{sync::mpsc, thread, time::Duration};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};

/// How long a test waits before it fails. Generous, so that a loaded machine never reaches it.
const WAIT_LIMIT: Duration = Duration::from_secs(120);

/// A value that both threads and tasks can wait on.
#[derive(Debug, Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    threads: Condvar,
    tasks: Notify,
}

impl<T> Watched<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.lock());
        self.threads.notify_all();
        self.tasks.notify_waiters();
    }

    /// Whether the condition came true in time.
    pub(crate) fn wait(&self, condition: impl Fn(&T) -> bool) -> bool {
        !self.threads.wait_while_for(&mut self.lock(), |value| !condition(value), WAIT_LIMIT).timed_out()
    }

    /// Whether the condition came true in time. A thread keeps the time, since a paused tokio clock would skip it.
    pub(crate) async fn wait_async(&self, condition: impl Fn(&T) -> bool) -> bool {
        let (_waiting, waiter_gone) = mpsc::channel::<()>();
        let (running, timer_gone) = oneshot::channel::<()>();
        thread::spawn(move || {
            let _ = waiter_gone.recv_timeout(WAIT_LIMIT);
            drop(running);
        });
        tokio::select! {
            () = self.until(condition) => true,
            _ = timer_gone => false,
        }
    }

    pub(crate) async fn until(&self, condition: impl Fn(&T) -> bool) {
        loop {
            let changed = self.tasks.notified();
            if condition(&self.lock()) {
                return;
            }
            changed.await;
        }
    }
}
