use crate::Exit;
use std::collections::VecDeque;

/// What a finished command wrote, and how it ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Output {
    /// How the command ended.
    pub exit: Exit,
    /// The standard output, also after a timeout or a cancellation.
    pub stdout: Capture,
    /// The standard error.
    pub stderr: Capture,
}

/// The head and tail of a byte stream, in bounded memory.
#[derive(Debug, Clone)]
pub struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Capture {
    /// Keeps at most `limit` bytes: half from the start and half from the end.
    pub fn new(limit: usize) -> Self {
        Self { limit, head: Vec::new(), tail: VecDeque::new(), omitted: 0 }
    }

    /// Appends to the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        let tail_limit = self.limit / 2;
        let head_room = self.limit - tail_limit - self.head.len();
        let (head, rest) = bytes.split_at(head_room.min(bytes.len()));
        self.head.extend_from_slice(head);

        let excess = (self.tail.len() + rest.len()).saturating_sub(tail_limit);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.omitted += excess as u64;
    }

    /// How many bytes were left out between head and tail. With 0, the stream is whole.
    pub fn omitted(&self) -> u64 {
        self.omitted
    }

    /// Whether nothing was written.
    pub fn is_empty(&self) -> bool {
        self.head.is_empty() && self.omitted == 0
    }

    /// The bytes kept: the head, then the tail, with nothing to mark a gap.
    pub fn bytes(&self) -> Vec<u8> {
        let (front, back) = self.tail.as_slices();
        [&self.head, front, back].concat()
    }

    /// The stream as text, with a line that counts what was left out. Invalid UTF-8 becomes U+FFFD.
    pub fn text(&self) -> String {
        let mut bytes = self.bytes();
        if self.omitted > 0 {
            let gap = format!("\n[{} bytes left out]\n", self.omitted);
            bytes.splice(self.head.len()..self.head.len(), gap.bytes());
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
