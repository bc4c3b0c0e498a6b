//! Puts new bytes in a file: all of them or none, and with all else about the file kept.

use std::{
    fs::{File, Metadata},
    io::{self, Write},
    os::unix::fs::{FileExt, MetadataExt, fchown},
    path::Path,
};

use rustix::fs::OFlags;

use super::entry::{Draft, Entry};

/// Creates a file and the folders above it.
pub(super) fn create(path: &Path, content: &[u8]) -> io::Result<Metadata> {
    let entry = Entry::making_folders(path)?;
    let mut draft = entry.draft(0o666)?;
    draft.file.write_all(content)?;
    draft.create()?;
    draft.file.metadata()
}

/// Replaces the content of a file, which is now `old`.
pub(super) fn overwrite(path: &Path, old: &[u8], new: &[u8]) -> io::Result<Metadata> {
    let entry = Entry::at(path)?;
    // A rename asks only the folder, so this is what keeps a read-only file safe.
    let file = entry.open(OFlags::WRONLY)?;
    let metadata = file.metadata()?;
    if let Some(mut twin) = twin_of(&entry, &file, &metadata) {
        twin.file.write_all(new)?;
        // Last, because a write or a change of owner clears the set-id bits.
        twin.file.set_permissions(metadata.permissions())?;
        twin.file.sync_data()?;
        // A file that is a mount point cannot be renamed over.
        if twin.replace().is_ok() {
            return twin.file.metadata();
        }
    }
    overwrite_in_place(&file, old, new)?;
    if file.metadata()?.permissions() != metadata.permissions() {
        // Only the owner may put set-id bits back; the content is written either way.
        let _ = file.set_permissions(metadata.permissions());
    }
    file.metadata()
}

/// An empty file that could take this one's place with nothing lost, if there can be one.
fn twin_of<'a>(entry: &'a Entry, file: &File, metadata: &Metadata) -> Option<Draft<'a>> {
    let has_attributes = |file: &File| rustix::fs::flistxattr(file, &mut [0_u8; 0]).is_ok_and(|length| length > 0);
    if metadata.nlink() > 1 || has_attributes(file) {
        return None;
    }
    let twin = entry.draft(0o600).ok().filter(|twin| !has_attributes(&twin.file))?;
    fchown(&twin.file, Some(metadata.uid()), Some(metadata.gid())).ok()?;
    Some(twin)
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
