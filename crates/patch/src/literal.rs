//! A file's part of a patch when only the id of its base is known: git has pruned the object, or the file was too large
//! to copy. Git's binary format checks the base by its id and gives the new content whole, but git itself writes it only
//! from both contents.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};

use crate::{
    repo_path::RepoPath,
    version::{Mode, ObjectId},
};

const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// Appends one file's entry to a patch. `new` is the mode and content, or `None` to delete the file.
pub(crate) fn write(patch: &mut Vec<u8>, name: &RepoPath, old: (Mode, &ObjectId), new: Option<(Mode, &[u8])>) {
    let header = format!("diff --git {} {}\n", name.quoted("a/"), name.quoted("b/"));
    let (old_mode, old_id) = (old.0.octal(), old.1);
    let none = "0".repeat(old_id.to_string().len());
    let mut part = |lines: String, content: &[u8]| {
        patch.extend(format!("{header}{lines}\nGIT binary patch\nliteral {}\n", content.len()).bytes());
        encode(patch, content);
    };
    let kept = new.filter(|(mode, _)| mode.is_regular() == old.0.is_regular());
    if kept.is_none() {
        part(format!("deleted file mode {old_mode}\nindex {old_id}..{none}"), b"");
    }
    if let Some((mode, content)) = new {
        let (new_mode, new_id) = (mode.octal(), old_id.format().id_of(content));
        let lines = match kept {
            None => format!("new file mode {new_mode}\nindex {none}..{new_id}"),
            Some(_) if mode == old.0 => format!("index {old_id}..{new_id} {new_mode}"),
            Some(_) => format!("old mode {old_mode}\nnew mode {new_mode}\nindex {old_id}..{new_id}"),
        };
        part(lines, content);
    }
}

fn encode(patch: &mut Vec<u8>, content: &[u8]) {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    let deflated = encoder.write_all(content).and_then(|()| encoder.finish()).expect("a vector takes every write");
    for line in deflated.chunks(52) {
        let length = line.len() as u8;
        patch.push(if length <= 26 { b'A' + length - 1 } else { b'a' + length - 27 });
        for group in line.chunks(4) {
            let mut word = [0; 4];
            word[..group.len()].copy_from_slice(group);
            let value = u32::from_be_bytes(word);
            patch.extend((0..5).rev().map(|digit| BASE_85[(value / 85u32.pow(digit) % 85) as usize]));
        }
        patch.push(b'\n');
    }
    patch.push(b'\n');
}
