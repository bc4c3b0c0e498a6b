//! Tracks every process that one launcher has started, so that they can all be killed.

use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process, test_kill_process_group};

use crate::{
    Sandbox, orphans,
    procfs::{self, Process},
};

/// The variable that lists the commands a process descends from. Unlike the process group, it survives `setsid`.
pub(crate) const TAG_VARIABLE: &str = "AGENT_PROCESS_TAGS";
/// How many low bits of a tag hold the command's number.
const NUMBER_BITS: u32 = 32;

/// Names one command and all that it starts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tag(u64);

impl Tag {
    /// The tag as it is written in [`TAG_VARIABLE`].
    pub(crate) fn text(self) -> String {
        format!("{}.", self.0)
    }

    /// Stores the tag in the process's limit on resident memory, which is inherited and which Linux does not enforce.
    /// This finds descendants that clear their environment.
    #[cfg(target_os = "linux")]
    pub(crate) fn mark(self, process: Pid) {
        use rustix::process::{Resource, Rlimit, prlimit};
        // This fails if the process is gone or has a hard limit. The variable and the group still identify it.
        let _ = prlimit(Some(process), Resource::Rss, Rlimit { current: Some(self.0), maximum: None });
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn mark(self, _: Pid) {}
}

pub(crate) struct ProcessRegistry {
    /// The high bits of each of its commands' tags.
    id: u64,
    /// Whether its processes may outlive it and this program.
    pub(crate) keeps: bool,
    state: Mutex<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    is_shut_down: bool,
    commands: u64,
    /// Groups whose leader has not been waited for, so that their ids cannot be reused.
    live_groups: Vec<Pid>,
    /// The commands whose leader is starting or running.
    running: Vec<Tag>,
    /// Groups that had members left when their leader exited.
    orphaned_groups: Vec<Pid>,
    sandboxes: Vec<Sandbox>,
}

impl ProcessRegistry {
    pub(crate) fn new() -> Self {
        Self { id: random() >> (NUMBER_BITS + 3) | 1 << 29, keeps: false, state: Mutex::default() }
    }

    pub(crate) fn keeping() -> Self {
        Self { keeps: true, ..Self::new() }
    }

    /// Whether a command still has a process. Blocks.
    pub(crate) fn has_processes(&self, group: Pid, tag: Tag) -> bool {
        let is_known = self.state.lock().groups().any(|known| known == group);
        let Some(own) = Process::own() else { return is_known };
        procfs::any_alive(&own, |other| {
            (is_known && other.group == group.as_raw_pid()) || self.tag_of(other) == Some(tag)
        })
    }

    /// The tag for a new command; `None` after shutdown.
    pub(crate) fn next_tag(&self) -> Option<Tag> {
        let mut state = self.state.lock();
        state.commands += 1;
        let tag = (!state.is_shut_down).then_some(Tag(self.id << NUMBER_BITS | state.commands))?;
        state.running.push(tag);
        Some(tag)
    }

    pub(crate) fn add(&self, group: Pid) {
        orphans::add_leader(group);
        let mut state = self.state.lock();
        if state.is_shut_down {
            signal(group, Signal::KILL);
        }
        state.live_groups.push(group);
    }

    pub(crate) fn add_sandbox(&self, sandbox: Sandbox) {
        self.state.lock().sandboxes.push(sandbox);
    }

    pub(crate) fn leader_exited(&self, group: Pid, tag: Tag) {
        orphans::remove_leader(group);
        let mut state = self.state.lock();
        state.running.retain(|running| *running != tag);
        state.live_groups.retain(|live_groups| *live_groups != group);
        state.orphaned_groups.push(group);
        state.orphaned_groups.retain(|group| is_leaderless(*group));
    }

    /// Kills all that is left of one command. Blocks.
    pub(crate) fn kill_command(&self, group: Pid, tag: Tag) {
        let groups = self.state.lock().groups().filter(|known| *known == group).collect::<Vec<_>>();
        self.kill(&groups, |found| found == tag);
    }

    /// Kills what the commands that have exited left running. Blocks.
    pub(crate) fn kill_leftovers(&self) {
        let groups: Vec<_> = self.state.lock().orphans().collect();
        self.kill(&groups, |found| !self.state.lock().running.contains(&found));
    }

    /// Kills all that is left of every command, once. Blocks.
    pub(crate) fn shut_down(&self) {
        let mut state = self.state.lock();
        let has_processes = !std::mem::replace(&mut state.is_shut_down, true) && state.commands > 0;
        let groups: Vec<_> = state.groups().collect();
        let sandboxes = state.sandboxes.clone();
        drop(state);
        if has_processes {
            self.kill(&groups, |_| true);
            sandboxes.iter().for_each(Sandbox::kill_processes);
        }
        sandboxes.iter().for_each(Sandbox::close);
    }

    pub(crate) fn sandboxes(&self) -> Vec<Sandbox> {
        self.state.lock().sandboxes.clone()
    }

    /// Kills the groups and the processes with a chosen tag. `/proc` is searched first, since killing a parent hides
    /// which processes were its children.
    fn kill(&self, groups: &[Pid], is_chosen: impl Fn(Tag) -> bool) {
        let is_ours = |id| groups.iter().any(|group| group.as_raw_pid() == id);
        if let Some(own) = Process::own() {
            procfs::kill_all(&own, |other| {
                is_ours(other.group) || is_ours(other.session) || self.tag_of(other).is_some_and(&is_chosen)
            });
        }
        groups.iter().for_each(|group| signal(*group, Signal::KILL));
    }

    /// The tag of the command from which the process descends, if this registry started it.
    fn tag_of(&self, process: &Process) -> Option<Tag> {
        let own = |text: &str| text.parse::<u64>().ok().filter(|tag| tag >> NUMBER_BITS == self.id).map(Tag);
        let marked = process.read_file("limits").split_whitespace().find_map(own);
        marked.or_else(|| {
            let variables = process.read_file("environ");
            let tags = variables.split('\0').find_map(|entry| entry.strip_prefix(TAG_VARIABLE)?.strip_prefix('='))?;
            tags.split('.').find_map(own)
        })
    }
}

impl RegistryState {
    fn orphans(&self) -> impl Iterator<Item = Pid> {
        self.orphaned_groups.iter().copied().filter(|group| is_leaderless(*group))
    }

    fn groups(&self) -> impl Iterator<Item = Pid> {
        self.orphans().chain(self.live_groups.iter().copied())
    }
}

/// Whether a group has members but no leader. If it has a leader again, its id was reused by somebody else.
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
