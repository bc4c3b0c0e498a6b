//! Hides paths inside writable folders by mounting over them, since Landlock cannot exclude a path from a granted
//! folder.

use std::{
    collections::BTreeSet,
    ffi::CString,
    fs::DirBuilder,
    io,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::Path,
};

use super::sys;
use crate::sandbox::{Bounds, bounds::is_under};

/// The mounts to make, in order.
#[derive(Default)]
pub(super) struct Overmounts(Vec<Mount>);

struct Mount {
    source: CString,
    target: CString,
    is_read_only: bool,
}

impl Overmounts {
    /// Plans the mounts. It creates the empty folders to mount in `placeholders`, and any hidden folder that is
    /// missing.
    pub(super) fn new(bounds: &Bounds, placeholders: &Path) -> io::Result<Self> {
        let mut overmounts = Self::default();
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        // Each folder above a hidden path becomes a mount point, which cannot be renamed. Otherwise a command could
        // move it aside and put links where the caller is about to write.
        let above = bounds.overmounted.iter().flat_map(|path| path.ancestors().skip(1));
        let is_movable = |folder: &&Path| folder.parent().is_some_and(|up| is_under(up, &bounds.writable));
        for folder in above.filter(is_movable).collect::<BTreeSet<_>>() {
            overmounts.add(folder, folder, false)?;
        }
        // The innermost first, while its path still leads to it.
        for (number, path) in BTreeSet::from_iter(&bounds.overmounted).into_iter().rev().enumerate() {
            if path.exists() && !path.is_dir() {
                // A device cannot be opened on a `nodev` mount, so the file is unreadable and not merely empty.
                overmounts.add(Path::new("/dev/null"), path, true)?;
                continue;
            }
            let placeholder = placeholders.join(number.to_string());
            make(path).and_then(|()| make(&placeholder))?;
            for shown in bounds.readable.iter().filter(|shown| !shown.is_file()) {
                let Ok(rest) = shown.strip_prefix(path) else { continue };
                make(shown).and_then(|()| make(&placeholder.join(rest)))?;
                overmounts.add(shown, &placeholder.join(rest), false)?;
            }
            overmounts.add(&placeholder, path, true)?;
        }
        Ok(overmounts)
    }

    fn add(&mut self, source: &Path, target: &Path, is_read_only: bool) -> io::Result<()> {
        let [source, target] = [source, target].map(|path| CString::new(path.as_os_str().as_bytes()));
        self.0.push(Mount { source: source?, target: target?, is_read_only });
        Ok(())
    }

    /// Makes the mounts. It does not allocate, so it may run after a fork.
    pub(super) fn mount(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|Mount { source, target, is_read_only }| {
            rustix::mount::mount_bind_recursive(source, target)?;
            if *is_read_only {
                sys::restrict_mounts(target, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
            } else {
                Ok(())
            }
        })
    }
}
