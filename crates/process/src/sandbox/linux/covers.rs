//! Landlock cannot take a path back out of a folder that it grants. A private mount can cover it.

use std::{
    collections::BTreeSet,
    ffi::CString,
    fs::DirBuilder,
    io,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::Path,
};

use super::sys;
use crate::sandbox::{Bounds, bounds::holder};

/// The mounts to make, in order.
#[derive(Default)]
pub(super) struct Covers(Vec<Mount>);

struct Mount {
    source: CString,
    target: CString,
    is_sealed: bool,
}

impl Covers {
    /// Makes the folders that stand in for the covered ones in `stand_ins`, and any covered folder that is missing.
    pub(super) fn new(bounds: &Bounds, stand_ins: &Path) -> io::Result<Self> {
        let mut covers = Self::default();
        let make = |folder: &Path| DirBuilder::new().recursive(true).mode(0o700).create(folder);
        // A mount point cannot be renamed. Else a command could move a cover aside with the folder above it, and put
        // links where the caller is about to write.
        let above = bounds.covered.iter().flat_map(|path| path.ancestors().skip(1));
        let is_movable = |folder: &&Path| folder.parent().is_some_and(|up| holder(&bounds.writable, up).is_some());
        for folder in above.filter(is_movable).collect::<BTreeSet<_>>() {
            covers.add(folder, folder, false)?;
        }
        // The innermost first, while its path still leads to it.
        for (number, path) in BTreeSet::from_iter(&bounds.covered).into_iter().rev().enumerate() {
            if path.exists() && !path.is_dir() {
                // A device cannot be opened on a sealed mount, so the file is not taken to be empty.
                covers.add(Path::new("/dev/null"), path, true)?;
                continue;
            }
            let stand_in = stand_ins.join(number.to_string());
            make(path).and_then(|()| make(&stand_in))?;
            for shown in bounds.readable.iter().filter(|shown| !shown.is_file()) {
                let Ok(rest) = shown.strip_prefix(path) else { continue };
                make(shown).and_then(|()| make(&stand_in.join(rest)))?;
                covers.add(shown, &stand_in.join(rest), false)?;
            }
            covers.add(&stand_in, path, true)?;
        }
        Ok(covers)
    }

    fn add(&mut self, source: &Path, target: &Path, is_sealed: bool) -> io::Result<()> {
        let [source, target] = [source, target].map(|path| CString::new(path.as_os_str().as_bytes()));
        self.0.push(Mount { source: source?, target: target?, is_sealed });
        Ok(())
    }

    /// Only makes system calls.
    pub(super) fn mount(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|Mount { source, target, is_sealed }| {
            sys::mount(source, target, c"", libc::MS_BIND | libc::MS_REC, c"")?;
            if *is_sealed {
                sys::restrict_mounts(target, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
            } else {
                Ok(())
            }
        })
    }
}
