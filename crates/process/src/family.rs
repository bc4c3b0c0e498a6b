//! The record of what one launcher has started, so that it can all be ended.

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Default)]
pub(crate) struct Family(Mutex<State>);

#[derive(Default)]
struct State {
    ended: bool,
    /// Groups whose leader has not been waited for, so that their ids cannot be reused.
    led: Vec<Pid>,
    /// Groups that had members left when their leader exited.
    left_behind: Vec<Pid>,
}

impl Family {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.state().ended
    }

    pub(crate) fn add(&self, group: Pid) {
        let mut state = self.state();
        if state.ended {
            signal(group, Signal::KILL);
        }
        state.led.push(group);
    }

    pub(crate) fn leader_gone(&self, group: Pid) {
        let mut state = self.state();
        state.led.retain(|led| *led != group);
        state.left_behind.push(group);
        state.left_behind.retain(|group| is_leaderless(*group));
    }

    pub(crate) fn end_left_behind(&self, group: Pid) {
        if self.state().left_behind.contains(&group) && is_leaderless(group) {
            signal(group, Signal::KILL);
        }
    }

    pub(crate) fn end(&self) {
        let mut state = self.state();
        state.ended = true;
        let mut groups = std::mem::take(&mut state.left_behind);
        groups.retain(|group| is_leaderless(*group));
        for group in groups.iter().chain(&state.led) {
            signal(*group, Signal::KILL);
        }
    }
}

/// A group that has a leader again has had its id reused, and is somebody else's.
fn is_leaderless(group: Pid) -> bool {
    test_kill_process_group(group).is_ok() && test_kill_process(group).is_err()
}

pub(crate) fn signal(group: Pid, signal: Signal) {
    // Failure means that the group is gone, or is beyond our rights.
    let _ = kill_process_group(group, signal);
}
