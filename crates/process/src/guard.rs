use std::{
    ffi::OsStr,
    io::{self, Write},
    os::unix::net::UnixStream,
    sync::OnceLock,
};

use parking_lot::Mutex;

/// The socket to the watchdog, if a guard is installed.
static WATCHDOG: OnceLock<Mutex<UnixStream>> = OnceLock::new();

#[cfg(target_os = "linux")]
pub(crate) fn is_installed() -> bool {
    WATCHDOG.get().is_some()
}

pub(crate) fn tell_watchdog(line: &str) {
    if let Some(stream) = WATCHDOG.get() {
        // A watchdog that is gone cannot be replaced, and this process still cleans up after itself.
        let _ = writeln!(stream.lock(), "{line}");
    }
}

/// Takes the guard's mark off a child that has not started any of its own, so that the watchdog spares them all.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub(crate) fn exempt(child: rustix::process::Pid) {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let maximum = getrlimit(Resource::Locks).maximum;
        // Failure means that the child is gone.
        let _ = prlimit(Some(child), Resource::Locks, Rlimit { current: maximum, maximum });
    }
}

/// Protects a whole program: its secrets from its children, and the host from children that it leaves behind.
/// For a binary to install, never a library. It does nothing on systems other than Linux.
///
/// A small watchdog process waits until the guard is dropped or the program ends, by SIGKILL too. It then kills
/// every process that descends from the program, also those that changed session, parent and environment.
/// It knows them by the resource limit on file locks, which is inherited and which Linux does not use.
/// Then it restores git's hooks and settings for each [`Sandbox`](crate::Sandbox) that the program left open.
///
/// Once a sandbox supervises sockets, the program adopts and reaps its orphaned descendants. From then on, a child
/// in a process group of its own must be started by a [`Launcher`](crate::Launcher), or its exit status may be lost.
#[derive(Debug)]
#[must_use = "dropping the guard kills all descendants"]
pub struct Guard {
    #[cfg(target_os = "linux")]
    _watchdog: linux::Watchdog,
}

impl Guard {
    /// Installs the guard. Call it first in `main`: it fails once a second thread exists, or without `/proc`.
    ///
    /// The process becomes non-dumpable, which closes its memory and environment to all but root. The values of
    /// the variables that `is_secret` names vanish from `/proc/PID/environ` for root too; `std::env` still has them.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn install(is_secret: impl Fn(&OsStr) -> bool) -> io::Result<Self> {
        Ok(Self {
            #[cfg(target_os = "linux")]
            _watchdog: linux::install(&is_secret)?,
        })
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod linux {
    use std::{
        ffi::{CString, OsStr},
        fs,
        io::{self, BufReader, Read},
        net::Shutdown,
        os::{fd::AsRawFd, unix::net::UnixStream},
        time::Duration,
    };

    use rustix::process::{
        DumpableBehavior, Pid, Resource, Rlimit, WaitOptions, getrlimit, set_dumpable_behavior, setrlimit, setsid,
        waitpid,
    };

    use crate::{
        procfs::{self, Process},
        registry::random,
        sandbox::watch_sandboxes,
    };

    const SWEEP_WAIT: Duration = Duration::from_secs(2);

    #[derive(Debug)]
    pub(super) struct Watchdog {
        id: Option<Pid>,
        /// Each side learns of the other's end when this closes.
        socket: UnixStream,
    }

    pub(super) fn install(is_secret: &dyn Fn(&OsStr) -> bool) -> io::Result<Watchdog> {
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let own = Process::own().ok_or_else(|| io::Error::other("/proc does not show this process"))?;
        if own.threads != 1 {
            return Err(io::Error::other("the guard must be installed before any thread starts"));
        }
        // SAFETY: this is the only thread.
        unsafe { blank_variables(is_secret) };

        let mark = random() >> 2 | 1 << 61;
        let (socket, watchdog_end) = UnixStream::pair()?;
        // SAFETY: with one thread, the child inherits no held lock and may run any code.
        let watchdog = match unsafe { libc::fork() } {
            -1 => return Err(io::Error::last_os_error()),
            0 => watch(&own, mark, watchdog_end),
            id => Watchdog { id: Pid::from_raw(id), socket },
        };
        drop(watchdog_end);
        let _ = super::WATCHDOG.set(watchdog.socket.try_clone()?.into());
        setrlimit(Resource::Locks, Rlimit { current: Some(mark), ..getrlimit(Resource::Locks) })?;
        Ok(watchdog)
    }

    /// Moves values to the heap, and blanks them in the block that the kernel shows.
    ///
    /// # Safety
    /// No other thread may use the environment.
    unsafe fn blank_variables(is_secret: &dyn Fn(&OsStr) -> bool) {
        for (name, value) in std::env::vars_os().filter(|(name, _)| is_secret(name)) {
            let Ok(c_name) = CString::new(name.as_encoded_bytes()) else { continue };
            let Ok(c_value) = CString::new(value.as_encoded_bytes()) else { continue };
            // SAFETY: `old` is null or a writable C string, and is written only once the environment has let go of it.
            unsafe {
                let old = libc::getenv(c_name.as_ptr());
                libc::setenv(c_name.as_ptr(), c_value.as_ptr(), 1);
                if !old.is_null() && old != libc::getenv(c_name.as_ptr()) {
                    old.write_bytes(0, libc::strlen(old));
                }
            }
        }
    }

    fn watch(program: &Process, mark: u64, socket: UnixStream) -> ! {
        // Escape signals to the program's group, and the guard of an outer program.
        let _ = setsid();
        let limit = getrlimit(Resource::Locks);
        let _ = setrlimit(Resource::Locks, Rlimit { current: limit.maximum, ..limit });
        let _ = std::env::set_current_dir("/");

        // Whoever reads the program's output must see its end when the program ends.
        let open = fs::read_dir("/proc/self/fd").into_iter().flatten();
        let open: Vec<i32> = open.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        for descriptor in open.into_iter().chain(0..3).filter(|descriptor| *descriptor != socket.as_raw_fd()) {
            // SAFETY: this function never returns, so no owner uses or closes the descriptor again.
            unsafe { libc::close(descriptor) };
        }

        let restore_git = watch_sandboxes(BufReader::new(&socket));
        procfs::kill_all(program, |process| process.has_limit(mark));
        restore_git();
        // SAFETY: ends this copy of the program without running the original's exit handlers.
        unsafe { libc::_exit(0) }
    }

    impl Drop for Watchdog {
        fn drop(&mut self) {
            let _ = self.socket.shutdown(Shutdown::Write);
            let _ = self.socket.set_read_timeout(Some(SWEEP_WAIT));
            if self.socket.read_to_end(&mut Vec::new()).is_ok() {
                let _ = waitpid(self.id, WaitOptions::empty());
            }
        }
    }
}
