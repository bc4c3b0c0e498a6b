//! Thin wrappers of system calls. None allocates or takes a lock, so all may run between fork and exec.

#![allow(unsafe_code)]

use std::{
    ffi::CStr,
    io,
    os::fd::{AsRawFd, FromRawFd, OwnedFd},
};

use rustix::process::{Pid, WaitOptions, waitpid};

const LANDLOCK_ASK_VERSION: usize = 1;
const OPEN_TREE_CLONE: i32 = 1;
const MOVE_FROM_DESCRIPTOR: i32 = 4;
const CAPABILITY_VERSION_3: u32 = 0x2008_0522;

fn check(result: impl Into<i64>) -> io::Result<i32> {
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

/// Gives up every capability but those in `kept`, a mask of the first 32.
pub(super) fn keep_capabilities(kept: u32) -> io::Result<()> {
    let mut header = [CAPABILITY_VERSION_3, 0];
    // Effective, permitted and inheritable: for the first 32 capabilities, then for the rest.
    let mut sets = [0u32; 6];
    // SAFETY: both arrays have the layout and size that version 3 prescribes.
    check(unsafe { libc::syscall(libc::SYS_capget, header.as_mut_ptr(), sets.as_mut_ptr()) })?;
    let sets = [sets[0] & kept, sets[1] & kept, 0, 0, 0, 0];
    // SAFETY: as above.
    check(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) }).map(drop)
}

/// A descriptor that our own parent left open would be a way round Landlock, which checks only at opening.
pub(super) fn close_extra_descriptors_on_exec() -> io::Result<()> {
    let flags = libc::CLOSE_RANGE_CLOEXEC | libc::CLOSE_RANGE_UNSHARE;
    // SAFETY: passes no memory, closes nothing before exec, and leaves a parent that shares our descriptors alone.
    check(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, flags) }).map(drop)
}

/// Does `work`, then goes back to the path of the working folder.
pub(super) fn keeping_folder(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the kernel writes at most the buffer's length.
    check(unsafe { libc::syscall(libc::SYS_getcwd, path.as_mut_ptr(), path.len()) })?;
    work()?;
    Ok(rustix::process::chdir(CStr::from_bytes_until_nul(&path).unwrap_or_default())?)
}

pub(super) fn unshare(kinds: i32) -> io::Result<()> {
    // SAFETY: passes no memory, and callers name only namespaces, so no descriptor changes its meaning.
    check(unsafe { libc::unshare(kinds) }).map(drop)
}

pub(super) fn enter_namespace(handle: &OwnedFd) -> io::Result<()> {
    // SAFETY: passes no memory.
    check(unsafe { libc::setns(handle.as_raw_fd(), 0) }).map(drop)
}

pub(super) fn mount(source: &CStr, target: &CStr, kind: &CStr, flags: libc::c_ulong, options: &CStr) -> io::Result<()> {
    // SAFETY: all four are C strings that outlive the call.
    check(unsafe { libc::mount(source.as_ptr(), target.as_ptr(), kind.as_ptr(), flags, options.as_ptr().cast()) })
        .map(drop)
}

/// Sets attributes of the mount at `top` and of all below it.
pub(super) fn restrict_mounts(top: &CStr, attributes: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (root, size) = (top.as_ptr(), size_of_val(&change));
    // SAFETY: the path is a C string, and `size` is that of the structure.
    check(unsafe { libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, root, libc::AT_RECURSIVE, &change, size) })
        .map(drop)
}

/// A detached copy of a folder and the mounts below it.
pub(super) fn copy_mounts(folder: &CStr) -> io::Result<OwnedFd> {
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE;
    // SAFETY: the path is a C string, and the new descriptor has no other owner.
    unsafe {
        check(libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, folder.as_ptr(), flags))
            .map(|copy| OwnedFd::from_raw_fd(copy))
    }
}

pub(super) fn attach_mounts(copy: &OwnedFd, folder: &CStr) -> io::Result<()> {
    let (copy, folder) = (copy.as_raw_fd(), folder.as_ptr());
    // SAFETY: both paths are C strings.
    check(unsafe {
        libc::syscall(libc::SYS_move_mount, copy, c"".as_ptr(), libc::AT_FDCWD, folder, MOVE_FROM_DESCRIPTOR)
    })
    .map(drop)
}

pub(super) fn raise_loopback() -> io::Result<()> {
    // SAFETY: the new descriptor has no other owner; zeroes are a valid request, which outlives the call.
    unsafe {
        let socket =
            OwnedFd::from_raw_fd(check(libc::socket(libc::AF_INET, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, 0))?);
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        check(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
