//! The record of what one launcher has started, so that it can all be ended.

use std::hash::{BuildHasher, RandomState};

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group};

use crate::{
    Sandbox,
    sweep::{self, Process},
};

/// Lists the commands that a process descends from. It is inherited where the group is not: past `setsid`.
pub(crate) const TAG_VARIABLE: &str = "AGENT_PROCESS_TAGS";
/// How many low bits of a mark hold the command's number.
const NUMBER_BITS: u32 = 32;

/// Names one command and all that it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag(u64);

impl Tag {
    /// As it stands in [`TAG_VARIABLE`].
    pub(crate) fn text(self) -> String {
        format!("{}.", self.0)
    }

    /// Marks the process for those of its descendants that clear their environment. The mark is the limit on resident
    /// memory, which is inherited and which Linux does not enforce.
    #[cfg(target_os = "linux")]
    pub(crate) fn mark(self, process: Pid) {
        use rustix::process::{Resource, Rlimit, prlimit};
        // Failure means that it is gone, or has a hard limit. The variable and the group still tell.
        let _ = prlimit(Some(process), Resource::Rss, Rlimit { current: Some(self.0), maximum: None });
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn mark(self, _: Pid) {}
}

pub(crate) struct Family {
    /// The high bits of each of its commands' tags.
    id: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ended: bool,
    commands: u64,
    /// Groups whose leader has not been waited for, so that their ids cannot be reused.
    led: Vec<Pid>,
    /// The commands whose leader is starting or running.
    running: Vec<Tag>,
    /// Groups that had members left when their leader exited.
    left_behind: Vec<Pid>,
    sandboxes: Vec<Sandbox>,
}

impl Family {
    pub(crate) fn new() -> Self {
        Self { id: random() >> (NUMBER_BITS + 3) | 1 << 29, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The tag for one more command; `None` once the family has ended.
    pub(crate) fn next_tag(&self) -> Option<Tag> {
        let mut state = self.state();
        state.commands += 1;
        let tag = (!state.ended).then_some(Tag(self.id << NUMBER_BITS | state.commands))?;
        state.running.push(tag);
        Some(tag)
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

    pub(crate) fn leader_gone(&self, group: Pid, tag: Tag) {
        let mut state = self.state();
        state.running.retain(|running| *running != tag);
        state.led.retain(|led| *led != group);
        state.left_behind.push(group);
        state.left_behind.retain(|group| is_leaderless(*group));
    }

    /// Kills all that is left of one command. Blocks.
    pub(crate) fn end_command(&self, group: Pid, tag: Tag) {
        let groups = self.state().groups().filter(|known| *known == group).collect::<Vec<_>>();
        self.kill(&groups, |found| found == tag);
    }

    /// Kills what the commands that have exited left running. Blocks.
    pub(crate) fn end_leftovers(&self) {
        let groups: Vec<_> = self.state().left_behind.iter().copied().filter(|group| is_leaderless(*group)).collect();
        self.kill(&groups, |found| !self.state().running.contains(&found));
    }

    /// Kills all that is left of every command, once. Blocks.
    pub(crate) fn end(&self) {
        let mut state = self.state();
        let is_due = !std::mem::replace(&mut state.ended, true) && state.commands > 0;
        let groups: Vec<_> = state.groups().collect();
        let sandboxes = state.sandboxes.clone();
        drop(state);
        if is_due {
            self.kill(&groups, |_| true);
            sandboxes.iter().for_each(Sandbox::kill_processes);
        }
        sandboxes.iter().for_each(Sandbox::close);
    }

    pub(crate) fn sandboxes(&self) -> Vec<Sandbox> {
        self.state().sandboxes.clone()
    }

    /// The sweep comes first: a dead parent no longer shows whose children are whose.
    fn kill(&self, groups: &[Pid], is_chosen: impl Fn(Tag) -> bool) {
        let is_ours = |id| groups.iter().any(|group| group.as_raw_pid() == id);
        if let Some(own) = Process::own() {
            sweep::kill_all(&own, |other| {
                is_ours(other.group) || is_ours(other.session) || self.tag_of(other).is_some_and(&is_chosen)
            });
        }
        groups.iter().for_each(|group| signal(*group, Signal::KILL));
    }

    /// The command of this family from which the process descends.
    fn tag_of(&self, process: &Process) -> Option<Tag> {
        let own = |text: &str| text.parse::<u64>().ok().filter(|tag| tag >> NUMBER_BITS == self.id).map(Tag);
        let marked = process.text_of("limits").split_whitespace().find_map(own);
        marked.or_else(|| {
            let variables = process.text_of("environ");
            let tags = variables.split('\0').find_map(|entry| entry.strip_prefix(TAG_VARIABLE)?.strip_prefix('='))?;
            tags.split('.').find_map(own)
        })
    }
}

impl State {
    fn groups(&self) -> impl Iterator<Item = Pid> {
        self.left_behind.iter().copied().filter(|group| is_leaderless(*group)).chain(self.led.iter().copied())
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

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
