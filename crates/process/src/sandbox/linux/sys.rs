//! The system calls that rustix lacks, or offers only in a form that allocates. None of these allocates or takes a
//! lock, so all may run between fork and exec.

#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
};

use rustix::{
    net::{AddressFamily, SocketFlags, SocketType, socket_with},
    process::{Pid, WaitOptions, waitpid},
};

const LANDLOCK_ASK_VERSION: usize = 1;

pub(super) fn check(result: impl Into<i64>) -> io::Result<i32> {
    let result = result.into();
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// Does `work` in a copy of this process that shares our descriptors, and waits for it.
///
/// # Safety
/// `work` must not allocate, take a lock or panic: another thread may have held a lock when the copy was made.
pub(super) unsafe fn in_child(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let flags = (libc::CLONE_FILES | libc::SIGCHLD) as usize;
    // SAFETY: with no stack and no `CLONE_VM` this is a fork, after which the child runs only `work`.
    let id = check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?;
    let Some(child) = Pid::from_raw(id) else {
        let code = work().map_or_else(|error| error.raw_os_error().unwrap_or(libc::EINVAL), |()| 0);
        // SAFETY: ends the copy without running the original's destructors or exit handlers.
        unsafe { libc::_exit(code) }
    };
    let ended = rustix::io::retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?;
    match ended.and_then(|(_, status)| status.exit_status()) {
        Some(0) => Ok(()),
        Some(code) => Err(io::Error::from_raw_os_error(code)),
        None => Err(io::Error::other("it was killed")),
    }
}

pub(super) fn landlock_abi() -> io::Result<i32> {
    // SAFETY: asking for the version passes no memory.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, LANDLOCK_ASK_VERSION) })
}

pub(super) fn landlock_restrict(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: passes no memory.
    check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

/// Marks all but the standard descriptors close-on-exec. An inherited one would bypass Landlock, which checks only
/// `open`.
pub(super) fn close_extra_descriptors_on_exec() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC | libc::CLOSE_RANGE_UNSHARE;
    // SAFETY: passes no memory, closes nothing before exec, and leaves a parent that shares our descriptors alone.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) }).map(drop)
}

/// Gives this thread, and those that it starts, a descriptor table of their own with only the standard streams and
/// `kept`. They take no signals, since a handler may write to a descriptor of the process.
///
/// # Safety
/// `kept` must be open. Afterwards, these threads and the others must not use or drop each other's descriptors.
pub(super) unsafe fn leave_descriptor_table(kept: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: `sigfillset` fills the set. Only copies in the new table are closed, and nothing else owns that of `kept`.
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        check(libc::syscall(libc::SYS_close_range, kept.max(2) + 1, u32::MAX, libc::CLOSE_RANGE_UNSHARE))?;
        if kept > 3 {
            check(libc::syscall(libc::SYS_close_range, 3, kept - 1, 0))?;
        }
        Ok(OwnedFd::from_raw_fd(kept))
    }
}

/// Does `work`, then goes back to the path of the working folder.
pub(super) fn keeping_cwd(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes at most the buffer's length.
    check(unsafe { libc::syscall(libc::SYS_getcwd, path.as_mut_ptr(), path.len()) })?;
    work()?;
    Ok(rustix::process::chdir(CStr::from_bytes_until_nul(&path).unwrap_or_default())?)
}

/// Sets attributes of the mount at `top` and of all below it.
pub(super) fn restrict_mounts(top: &CStr, attributes: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (root, size) = (top.as_ptr(), size_of_val(&change));
    // SAFETY: the path is a C string, and `size` is that of the structure.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, root, libc::AT_RECURSIVE, &change, size) })
        .map(drop)
}

pub(super) fn bring_up_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: zeroes are a valid request, which outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
