//! Refuses changes that would replace what the model could not see: bytes that are not UTF-8, and masked secrets.

use std::collections::HashMap;

use agent_core::Secrets;

/// Why a change to a file that is not UTF-8 is refused, and what to do instead.
pub(super) fn not_utf8(name: &str, cause: &str) -> String {
    format!(
        "{name} is not UTF-8, and its encoding is not known. {cause} Nothing was changed. Edit can replace ASCII text \
         with ASCII text there. For more, find out the encoding and use a command such as iconv."
    )
}

/// Whether the ASCII byte at this place may be the second half of a character, as in Shift-JIS, Big5 and GB 18030.
pub(super) fn may_split_character(text: &[u8], at: usize) -> bool {
    text[..at].last().is_some_and(|byte| !byte.is_ascii()) && matches!(text[at], b'0'..=b'9' | b'@'..=b'~')
}

/// The model may have copied `\u{fffd}` from any file that is not UTF-8, so only a file that has one may gain one.
pub(super) fn refuse_replacement_character(before: &[u8], after: &[u8]) -> Result<(), String> {
    let has_one = |text| memchr::memmem::find(text, "\u{fffd}".as_bytes()).is_some();
    if has_one(before) || !has_one(after) {
        return Ok(());
    }
    Err("\u{fffd} (U+FFFD) is shown for bytes that are not UTF-8, and writing it would lose them. Nothing was changed. \
         Copy such text with a command. If you mean the character itself, write it as an escape."
        .to_owned())
}

/// A file may keep the masks that it has as plain text, and may gain none.
pub(super) fn refuse_new_masks(before: &str, after: &str, secrets: &Secrets) -> Result<(), String> {
    let mut allowed = HashMap::<&str, usize>::new();
    secrets.masks_in(before).for_each(|mask| *allowed.entry(mask).or_default() += 1);
    for mask in secrets.masks_in(after) {
        let Some(left) = allowed.get_mut(mask).filter(|left| **left > 0) else {
            return Err(format!(
                "{mask} stands for a secret that you are not shown, and writing it would put the mask in the secret's \
                 place. Nothing was changed. Edit only the text around it."
            ));
        };
        *left -= 1;
    }
    Ok(())
}
