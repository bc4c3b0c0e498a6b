//! Writes a file atomically where possible, and keeps its owner, mode, links and extended attributes.

use std::{
    fs::{File, Metadata},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::Path,
};

use rustix::fs::OFlags;

use super::nofollow::{NoFollowPath, TempFile};

/// Creates a file and the folders above it.
pub(super) fn create(path: &Path, content: &[u8]) -> io::Result<Metadata> {
    let entry = NoFollowPath::creating_parents(path)?;
    let mut temp_file = entry.temp_file(0o666)?;
    temp_file.file.write_all(content)?;
    temp_file.create()?;
    temp_file.file.metadata()
}

/// Replaces the content of a file, which is now `old`.
pub(super) fn overwrite(path: &Path, old: &[u8], new: &[u8]) -> io::Result<Metadata> {
    let entry = NoFollowPath::at(path)?;
    // A rename needs permission only on the folder, so this open is what protects a read-only file.
    let file = entry.open(OFlags::WRONLY)?;
    let metadata = file.metadata()?;
    if let Some(mut replacement) = replacement_for(&entry, &file, &metadata) {
        replacement.file.write_all(new)?;
        // Last, because a write or a change of owner clears the set-id bits.
        replacement.file.set_permissions(metadata.permissions())?;
        replacement.file.sync_data()?;
        // A file that is a mount point cannot be renamed over.
        if replacement.replace().is_ok() {
            return replacement.file.metadata();
        }
    }
    overwrite_in_place(&file, old, new)?;
    if file.metadata()?.permissions() != metadata.permissions() {
        // Only the owner may put set-id bits back; the content is written either way.
        let _ = file.set_permissions(metadata.permissions());
    }
    file.metadata()
}

/// An empty temporary file that can be renamed over `file`. `None` if that would lose links, attributes or the owner.
fn replacement_for<'a>(entry: &'a NoFollowPath, file: &File, metadata: &Metadata) -> Option<TempFile<'a>> {
    let has_attributes = |file: &File| rustix::fs::flistxattr(file, &mut [0_u8; 0]).is_ok_and(|length| length > 0);
    if metadata.nlink() > 1 || has_attributes(file) {
        return None;
    }
    let replacement = entry.temp_file(0o600).ok().filter(|replacement| !has_attributes(&replacement.file))?;
    fchown(&replacement.file, Some(metadata.uid()), Some(metadata.gid())).ok()?;
    Some(replacement)
}

fn overwrite_in_place(file: &File, old: &[u8], new: &[u8]) -> io::Result<()> {
    let (head, growth) = new.split_at(old.len().min(new.len()));
    // The growth goes first, so that a full disk shows before any old byte is touched.
    let written = file
        .write_all_at(growth, head.len() as u64)
        .and_then(|()| file.write_all_at(head, 0))
        .and_then(|()| file.set_len(new.len() as u64));
    written.map_err(|error| match file.set_len(old.len() as u64).and_then(|()| file.write_all_at(old, 0)) {
        Ok(()) => error,
        Err(_) => io::Error::other(format!("{error}, and putting the old content back failed too, so check the file")),
    })
}
