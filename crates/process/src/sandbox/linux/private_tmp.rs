//! A `/tmp` that shows the host's files and keeps changes in memory.

use std::{
    ffi::CString,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::Mode,
    mount::{MountFlags, mount},
};

use crate::sandbox::Bounds;

pub(super) struct PrivateTmp {
    /// Where the overlay's own folders are mounted.
    layers: CString,
}

impl PrivateTmp {
    /// `None` if a path with bounds of its own lies in `/tmp`. Landlock would grant all of it along with the overlay.
    pub(super) fn new(bounds: &Bounds, layers: &Path) -> Option<Self> {
        let tmp = Path::new("/tmp");
        let is_inside = |path: &PathBuf| path.starts_with(tmp);
        if bounds.may_write(tmp) || tmp.is_symlink() || bounds.hidden.iter().chain(&bounds.readable).any(is_inside) {
            return None;
        }
        fs::create_dir_all(layers).ok()?;
        Some(Self { layers: CString::new(layers.as_os_str().as_bytes()).ok()? })
    }

    /// Makes the mounts. It does not allocate, so it may run after a fork.
    pub(super) fn mount(&self) -> io::Result<()> {
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        mount(c"tmpfs", &self.layers, c"tmpfs", flags, None)?;
        // The options below could not quote every path.
        rustix::process::chdir(&self.layers)?;
        rustix::fs::mkdir(c"work", Mode::RWXU)?;
        rustix::fs::mkdir(c"upper", Mode::RWXU)?;
        rustix::fs::chmod(c"upper", Mode::RWXU | Mode::RWXG | Mode::RWXO | Mode::SVTX)?;
        Ok(mount(c"overlay", c"/tmp", c"overlay", flags, c"lowerdir=/tmp,upperdir=upper,workdir=work,userxattr")?)
    }
}
