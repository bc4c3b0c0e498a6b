//! Binds thinking to the conversation before it. A signature holds all that its check needs, so it outlives its server.

use serde_json::Value;

use crate::{
    Rejection,
    digest::Digest,
    prompt::{Prompt, block_type, is_blank, is_thinking, part_digest, string},
    rejection::require,
};

const MARK: &str = "testkit.";

/// What came before a block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Binding {
    /// Everything but thinking.
    content: Digest,
    /// How many thinking blocks, and the last one's signature.
    depth: u64,
    previous: Digest,
}

fn signature_field(block: &Value) -> &'static str {
    if block_type(block) == "thinking" { "signature" } else { "data" }
}

fn seal(thinking: &str, [content, depth, previous]: [u64; 3]) -> String {
    let check = Digest::START.text(thinking).number(content).number(depth).number(previous).0;
    format!("{MARK}{content:x}.{depth:x}.{previous:x}.{check:x}")
}

fn unseal(thinking: &str, signature: &str) -> Option<[u64; 3]> {
    let mut fields = signature.strip_prefix(MARK)?.split('.').map(|field| u64::from_str_radix(field, 16).ok());
    let fields = [fields.next()??, fields.next()??, fields.next()??];
    (seal(thinking, fields) == signature).then_some(fields)
}

impl Binding {
    const START: Self = Self { content: Digest::START, depth: 0, previous: Digest::START };

    pub(crate) fn after(prompt: &Prompt<'_>) -> Self {
        let mut binding = Self::START;
        prompt.parts.iter().for_each(|part| binding.pass(part.block, part.digest));
        binding
    }

    pub(crate) fn content(&self) -> Digest {
        self.content
    }

    fn pass(&mut self, block: &Value, digest: Digest) {
        if is_thinking(block) {
            self.depth += 1;
            self.previous = Digest::START.text(string(&block[signature_field(block)]));
        } else if !is_blank(block) {
            self.content = self.content.number(digest.0);
        }
    }

    /// Takes in a reply's next block, and signs it if it is thinking that has no signature.
    pub(crate) fn sign(&mut self, block: &mut Value) {
        let field = signature_field(block);
        if is_thinking(block) && block[field].is_null() {
            block[field] = seal(string(&block["thinking"]), [self.content.0, self.depth, self.previous.0]).into();
        }
        self.pass(block, part_digest("assistant", block));
    }
}

/// Checks every thinking block. One that somebody else signed is taken on trust.
pub(crate) fn verify(prompt: &Prompt<'_>, check_prefix: bool) -> Result<(), Rejection> {
    let turns = prompt.turns();
    let latest = turns.iter().rfind(|turn| turn[0].role == "assistant").copied().unwrap_or_default();
    let mut before = Binding::START;
    for part in &prompt.parts {
        if is_thinking(part.block) {
            let (place, kind, field) = (part.place, block_type(part.block), signature_field(part.block));
            let invalid = format!("{place}: Invalid `{field}` in `{kind}` block");
            let signature = string(&part.block[field]);
            match unseal(string(&part.block["thinking"]), signature) {
                Some([content, depth, previous]) => {
                    // The oldest may be gone; one from the middle may not, and none may have come back.
                    let unbroken = before.depth == 0 || (previous == before.previous.0 && before.depth <= depth);
                    require!(
                        !check_prefix || (content == before.content.0 && unbroken),
                        "{invalid}. The block is bound to a different conversation."
                    );
                }
                None => {
                    let ours = signature.starts_with(MARK);
                    require!(
                        !ours || latest.iter().all(|other| other.place != place),
                        "{place}: `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be \
                         modified."
                    );
                    require!(!ours && !signature.is_empty(), "{invalid}");
                }
            }
        }
        before.pass(part.block, part.digest);
    }
    Ok(())
}
