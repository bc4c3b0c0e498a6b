//! The record of what one launcher has started, so that it can all be ended.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group};

use crate::{
    Sandbox,
    sweep::{self, Process},
};

/// Lists the commands that a process descends from. It is inherited where the group is not: past `setsid`.
pub(crate) const TAG_VARIABLE: &str = "AGENT_PROCESS_TAGS";

pub(crate) struct Family {
    /// How the tag of each of its commands begins.
    tag_prefix: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ended: bool,
    commands: u64,
    /// Groups whose leader has not been waited for, so that their ids cannot be reused.
    led: Vec<Pid>,
    /// Groups that had members left when their leader exited.
    left_behind: Vec<Pid>,
    sandboxes: Vec<Sandbox>,
}

impl Family {
    pub(crate) fn new() -> Self {
        Self { tag_prefix: format!("{:016x}-", random()), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The tag for one more command; `None` once the family has ended.
    pub(crate) fn next_tag(&self) -> Option<String> {
        let mut state = self.state();
        state.commands += 1;
        (!state.ended).then(|| format!("{}{}.", self.tag_prefix, state.commands))
    }

    pub(crate) fn add(&self, group: Pid) {
        let mut state = self.state();
        if state.ended {
            signal(group, Signal::KILL);
        }
        state.led.push(group);
    }

    pub(crate) fn add_sandbox(&self, sandbox: Sandbox) {
        self.state().sandboxes.push(sandbox);
    }

    pub(crate) fn leader_gone(&self, group: Pid) {
        let mut state = self.state();
        state.led.retain(|led| *led != group);
        state.left_behind.push(group);
        state.left_behind.retain(|group| is_leaderless(*group));
    }

    /// Kills all that is left of one command. Blocks.
    pub(crate) fn end_command(&self, group: Pid, tag: &str) {
        let groups = self.state().groups().filter(|known| *known == group).collect::<Vec<_>>();
        kill(&groups, tag);
    }

    /// Kills all that is left of every command, once. Blocks.
    pub(crate) fn end(&self) {
        let mut state = self.state();
        let is_due = !std::mem::replace(&mut state.ended, true) && state.commands > 0;
        let groups: Vec<_> = state.groups().collect();
        let sandboxes = std::mem::take(&mut state.sandboxes);
        drop(state);
        if is_due {
            kill(&groups, &self.tag_prefix);
        }
        sandboxes.iter().for_each(Sandbox::remove_temp_folder);
    }
}

impl State {
    fn groups(&self) -> impl Iterator<Item = Pid> {
        self.left_behind.iter().copied().filter(|group| is_leaderless(*group)).chain(self.led.iter().copied())
    }
}

/// The sweep comes first: a dead parent no longer shows whose children are whose.
fn kill(groups: &[Pid], tag: &str) {
    let is_ours = |id| groups.iter().any(|group| group.as_raw_pid() == id);
    if let Some(own) = Process::own() {
        sweep::kill_all(&own, |other| is_ours(other.group) || is_ours(other.session) || other.shows("environ", tag));
    }
    groups.iter().for_each(|group| signal(*group, Signal::KILL));
}

/// A group that has a leader again has had its id reused, and is somebody else's.
fn is_leaderless(group: Pid) -> bool {
    test_kill_process_group(group).is_ok() && test_kill_process(group).is_err()
}

pub(crate) fn signal(group: Pid, signal: Signal) {
    // Failure means that the group is gone, or is beyond our rights.
    let _ = kill_process_group(group, signal);
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
