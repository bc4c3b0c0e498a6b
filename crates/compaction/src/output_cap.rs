//! Caps a tool result before it enters the history.

use agent_core::{
    Block, OutputKind, OutputStore, ToolOutput, ToolUse,
    message::estimate_bytes,
    text::{Limit, excerpt},
};

use crate::{
    text::{FRAMING_TOKENS, location_note},
    tidy::tidy,
};

const FILE_BYTES: usize = 260_000;
/// The least that a result keeps however little room is left, so that the model learns how the call went.
const MIN_BYTES: usize = 500;

pub(crate) async fn cap_output(
    call: &ToolUse,
    mut output: ToolOutput,
    room: u64,
    max_chars: usize,
    store: Option<&dyn OutputStore>,
) -> ToolOutput {
    let is_media = |block: &Block| block.as_text().is_none();
    let media: u64 = output.content.iter().filter(|block| is_media(block)).map(Block::estimated_tokens).sum();
    let bytes = estimate_bytes(room.saturating_sub(media + FRAMING_TOKENS)).max(MIN_BYTES);
    let limit = match output.kind {
        OutputKind::File => Limit::bytes(bytes.min(FILE_BYTES)),
        _ => Limit { bytes, chars: max_chars },
    };

    let whole = output.to_text();
    let tidied = (output.kind == OutputKind::Command).then(|| {
        for block in &mut output.content {
            if let Block::Text(block) = block {
                block.text = tidy(&block.text);
            }
        }
        output.to_text()
    });
    let shown = tidied.as_deref().unwrap_or(&whole);
    if limit.admits(shown) {
        return output;
    }

    let mut failure = None;
    if let (None, Some(store)) = (&output.saved_at, store) {
        match store.save(&format!("{}.txt", call.id), whole.clone()).await {
            Ok(path) => output.saved_at = Some(path),
            Err(error) => failure = Some(format!("They could not be saved: {error}.")),
        }
    }
    let text = excerpt(shown, limit, &failure.unwrap_or_else(|| location_note(output.saved_at.as_deref())));
    output.content.retain(is_media);
    output.content.insert(0, Block::text(text));
    output
}
