//! Finds processes through `/proc`, wherever they have moved. Without `/proc` it finds none.

use std::{
    collections::{HashMap, HashSet},
    fs,
};

use rustix::process::{Pid, Signal, kill_process};

/// The most passes over `/proc`, in case something forks as fast as it is killed.
const MAX_PASSES: usize = 64;

pub(crate) struct Process {
    pub(crate) id: i32,
    pub(crate) parent: i32,
    pub(crate) group: i32,
    pub(crate) session: i32,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) threads: u32,
    /// The start time, in clock ticks since boot.
    pub(crate) started: u64,
}

impl Process {
    pub(crate) fn own() -> Option<Self> {
        // Another id means that `/proc` belongs to another PID namespace, whose numbers must not be signalled.
        Self::read("self").filter(|own| own.id.cast_unsigned() == std::process::id())
    }

    fn read(entry: &str) -> Option<Self> {
        let stat = fs::read(format!("/proc/{entry}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The program's name, in brackets, may itself hold spaces and brackets.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        Some(Self {
            id: stat.split_once(' ')?.0.parse().ok()?,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            session: fields.get(3)?.parse().ok()?,
            threads: fields.get(17)?.parse().ok()?,
            started: fields.get(19)?.parse().ok()?,
        })
    }

    /// Whether one of the process's resource limits has this value, which is how descendants are marked.
    pub(crate) fn has_limit(&self, value: u64) -> bool {
        self.read_file("limits").contains(&format!(" {value} "))
    }

    /// This file of the process's `/proc` folder; empty if it cannot be read.
    pub(crate) fn read_file(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{file}", self.id)).unwrap_or_default()).into_owned()
    }
}

/// Kills the chosen processes and their descendants. Only those started since `origin` are looked at.
pub(crate) fn kill_all(origin: &Process, chosen: impl Fn(&Process) -> bool) {
    let mut killed = HashSet::new();
    for _ in 0..MAX_PASSES {
        let mut found = Vec::new();
        let mut others: HashMap<i32, Vec<i32>> = HashMap::new();
        for process in all().filter(|process| process.started >= origin.started && process.id != origin.id) {
            if killed.contains(&process.id) || chosen(&process) {
                found.push(process.id);
            } else {
                others.entry(process.parent).or_default().push(process.id);
            }
        }
        let before = killed.len();
        // Oldest first, or a parent could see its child die and act on that.
        found.reverse();
        while let Some(id) = found.pop() {
            found.extend(others.remove(&id).unwrap_or_default());
            if let Some(pid) = Pid::from_raw(id).filter(|_| killed.insert(id)) {
                // Failure means that it is gone, or is beyond our rights.
                let _ = kill_process(pid, Signal::KILL);
            }
        }
        if killed.len() == before {
            return;
        }
    }
}

/// Whether a chosen process runs. A zombie, which has no command line, does not.
pub(crate) fn any_alive(origin: &Process, chosen: impl Fn(&Process) -> bool) -> bool {
    all().any(|process| {
        process.started >= origin.started && chosen(&process) && !process.read_file("cmdline").is_empty()
    })
}

/// The processes that are no older than this one, as all its descendants are.
#[cfg(target_os = "linux")]
pub(crate) fn since_own_start() -> impl Iterator<Item = Process> {
    Process::own().into_iter().flat_map(|own| all().filter(move |process| process.started >= own.started))
}

fn all() -> impl Iterator<Item = Process> {
    let names =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter(|name| name.starts_with(|c: char| c.is_ascii_digit())).filter_map(|name| Process::read(&name))
}
