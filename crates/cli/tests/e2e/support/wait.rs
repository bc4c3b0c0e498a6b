use std::{
    fs, thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, test_kill_process};

/// How long anything may take before a test fails. Generous, so that a loaded machine never reaches it.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);

pub(super) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until `probe` gives something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(PATIENCE, probe) else { panic!("gave up waiting for: {what}") };
    found
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// A zombie counts as dead: in a container, nobody may ever reap it.
pub(crate) fn is_alive(pid: u32) -> bool {
    let exists = test_kill_process(to_pid(pid)).is_ok();
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    exists && !stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with('Z'))
}

#[track_caller]
pub(crate) fn wait_until_dead(pid: u32) {
    wait_until(&format!("the end of process {pid}"), || !is_alive(pid));
}

pub(super) fn to_pid(pid: u32) -> Pid {
    pid.try_into().ok().and_then(Pid::from_raw).expect("a process id")
}
