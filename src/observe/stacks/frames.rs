//! The frames of one stack, as the words that are stored.

use aftertrace_core::wire::observed::{self, stack};

/// A frame: its module's number and an address in that module's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame(pub(super) u64);

impl Frame {
    /// A frame outside all known code. Its address is not stored, since it may be any bytes of a corrupt stack.
    pub(super) const UNKNOWN: Frame = Frame(0);

    pub(super) fn new(module: u16, offset: u64) -> Frame {
        let fits = module != 0 && offset >> stack::MODULE_SHIFT == 0;
        if fits { Frame(u64::from(module) << stack::MODULE_SHIFT | offset) } else { Frame::UNKNOWN }
    }
}

/// The innermost and the outermost frames of a stack, and a count of those between.
#[derive(Clone, Debug)]
pub(super) struct Frames {
    /// Once it is full, the part after the inner frames is a ring.
    kept: [u64; stack::MAX_FRAMES],
    count: usize,
    pub(super) is_complete: bool,
}

const OUTER_FRAMES: usize = stack::MAX_FRAMES - stack::INNER_FRAMES;

impl Frames {
    pub(super) fn new() -> Frames {
        Frames { kept: [0; stack::MAX_FRAMES], count: 0, is_complete: false }
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn push(&mut self, frame: Frame) {
        self.kept[place(self.count)] = frame.0;
        self.count += 1;
    }

    /// Forgets all but the first `count` frames, or all but the inner ones.
    pub(super) fn truncate(&mut self, count: usize) {
        self.count = self.count.min(count).min(stack::INNER_FRAMES);
    }

    fn omitted(&self) -> usize {
        self.count.saturating_sub(stack::MAX_FRAMES)
    }

    pub(super) fn frames(&self) -> impl Iterator<Item = Frame> {
        let inner = self.count.min(stack::INNER_FRAMES);
        (0..inner).chain(inner + self.omitted()..self.count).map(|index| Frame(self.kept[place(index)]))
    }

    fn words_after_key(&self) -> impl Iterator<Item = u64> {
        [self.is_complete.into(), self.omitted() as u64].into_iter().chain(self.frames().map(|frame| frame.0))
    }

    pub(super) fn key(&self) -> u64 {
        self.words_after_key().fold(0, |key, word| observed::key(key, &word.to_le_bytes()))
    }

    /// The payload of the stack's entry.
    pub(super) fn encode(&self) -> impl Iterator<Item = u64> {
        std::iter::once(self.key()).chain(self.words_after_key())
    }
}

fn place(index: usize) -> usize {
    index.checked_sub(stack::INNER_FRAMES).map_or(index, |outer| stack::INNER_FRAMES + outer % OUTER_FRAMES)
}
