use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use tokio::sync::{Notify, oneshot};

/// How long a test waits before it fails. Generous, so that a loaded machine never reaches it.
const PATIENCE: Duration = Duration::from_secs(120);

/// A failed assertion in one thread must not hide the state from the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A value that both threads and tasks can wait on.
#[derive(Debug, Default)]
pub(crate) struct Watched<T> {
    value: Mutex<T>,
    threads: Condvar,
    tasks: Notify,
}

impl<T> Watched<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.value)
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.lock());
        self.threads.notify_all();
        self.tasks.notify_waiters();
    }

    /// Whether the condition came true in time.
    pub(crate) fn wait(&self, condition: impl Fn(&T) -> bool) -> bool {
        let waited = self.threads.wait_timeout_while(self.lock(), PATIENCE, |value| !condition(value));
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    /// Whether the condition came true in time. A thread keeps the time, since a paused tokio clock would skip it.
    pub(crate) async fn wait_async(&self, condition: impl Fn(&T) -> bool) -> bool {
        let (_waiting, waiter_gone) = mpsc::channel::<()>();
        let (running, timer_gone) = oneshot::channel::<()>();
        thread::spawn(move || {
            let _ = waiter_gone.recv_timeout(PATIENCE);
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
