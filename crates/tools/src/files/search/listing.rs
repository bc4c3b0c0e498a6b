/// Leaves room for the notes under the cap that the engine puts on a result.
const MAX_BYTES: usize = 28_000;

/// One page of a search's lines.
pub(super) struct Listing {
    to_skip: usize,
    limit: usize,
    bytes: usize,
    pub(super) lines: Vec<String>,
    /// Whether a line did not fit.
    pub(super) overflowed: bool,
}

impl Listing {
    pub(super) fn new(offset: usize, limit: usize) -> Self {
        Self { to_skip: offset, limit, bytes: 0, lines: Vec::new(), overflowed: false }
    }

    /// Adds the next line, which is built only if it falls on this page. Returns whether more lines are wanted.
    pub(super) fn push(&mut self, line: impl FnOnce() -> String) -> bool {
        if self.to_skip > 0 {
            self.to_skip -= 1;
            return true;
        }
        if !self.overflowed {
            let line = line();
            self.bytes += line.len() + 1;
            self.overflowed = self.lines.len() == self.limit || self.bytes > MAX_BYTES;
            self.lines.extend((!self.overflowed).then_some(line));
        }
        !self.overflowed
    }
}
