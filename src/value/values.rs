//! A sequence of values that share one buffer: the fields of a record, or the parts of one value.

use aftertrace_core::wire::value::{Head, Tag};

use super::encoder::Encoder;
use super::word::Word;
use crate::capture::Callsite;

/// The most words that the values of one record take.
pub(crate) const MAX_WORDS: usize = 256;
/// The words of the longest value that cannot be cut, a 128-bit integer.
const SCALAR_WORDS: usize = 3;
/// How deep values nest.
const MAX_DEPTH: u8 = 16;

/// Gives `fill` a buffer on the stack for `count` values. The caller should be a function that is not inlined, so that
/// the stack space is released before the traced code runs.
#[inline(always)]
pub(crate) fn with_buffer<R>(count: usize, fill: impl FnOnce(&mut Values<'_>) -> R) -> R {
    let mut buffer = [const { Word::uninit() }; MAX_WORDS];
    fill(&mut Values::new(&mut buffer, count, 0))
}

/// Writes values one after another, and reserves space for those still to come.
#[derive(Debug)]
pub struct Values<'a> {
    buffer: &'a mut [Word],
    /// This many words at the start of `buffer` are written.
    len: usize,
    /// The words reserved for all the values that are still expected.
    reserved: usize,
    /// The words reserved for each expected value.
    reserved_each: usize,
    depth: u8,
    cut: bool,
}

impl<'a> Values<'a> {
    /// Each of the `count` values is guaranteed half an even share of `buffer`. More may follow if space is left.
    #[inline(always)]
    pub(crate) fn new(buffer: &'a mut [Word], count: usize, depth: u8) -> Values<'a> {
        let share = buffer.len().checked_div(count).unwrap_or(0);
        let reserved_each = (share / 2).max(SCALAR_WORDS).min(share);
        Values { buffer, len: 0, reserved: count * reserved_each, reserved_each, depth, cut: false }
    }

    /// The encoder of the field in `slot`, or `None` if the buffer is full.
    #[inline(always)]
    pub(crate) fn next(&mut self, slot: u16) -> Option<Encoder<'_>> {
        self.reserved = self.reserved.saturating_sub(self.reserved_each);
        let end = self.buffer.len() - self.reserved;
        if self.len >= end {
            self.cut = true;
            return None;
        }
        Encoder::new(self.buffer.get_mut(self.len..end)?, &mut self.len, slot, self.depth)
    }

    /// Whether a value was left out.
    #[inline(always)]
    pub(super) fn is_cut(&self) -> bool {
        self.cut
    }

    /// Notes that values were left out.
    #[inline(always)]
    pub(super) fn cut(&mut self) {
        self.cut = true;
    }

    /// The words written so far.
    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        // SAFETY: only an `Encoder` advances `len`, and only over words of `buffer` that it has written.
        unsafe { std::slice::from_raw_parts(self.buffer.as_ptr().cast(), self.len) }
    }
}

/// The values that have parts.
impl Encoder<'_> {
    /// Writes an array, a tuple or `Some`, with space reserved for `count` parts.
    #[inline]
    pub(super) fn group(self, tag: Tag, count: usize, fill: impl FnOnce(&mut Values<'_>)) {
        self.nest(count, fill, |slot, words| Head::new(tag, slot, words as u64));
    }

    /// Writes a struct or a variant with `count` fields. The site `shape` has the names of the type and its fields.
    #[inline]
    pub(crate) fn shaped(self, tag: Tag, shape: &'static Callsite, count: usize, fill: impl FnOnce(&mut Values<'_>)) {
        if let Some(shape) = shape.active() {
            self.nest(count, fill, |slot, words| Head::shaped(tag, slot, shape.id(), words));
        }
    }

    #[inline(always)]
    fn nest(self, count: usize, fill: impl FnOnce(&mut Values<'_>), head: impl FnOnce(u16, usize) -> Head) {
        if self.depth < MAX_DEPTH {
            let mut parts = Values::new(self.body, count, self.depth + 1);
            fill(&mut parts);
            let words = parts.words().len();
            *self.head = head(self.slot, words).cut_if(parts.is_cut()).0;
            *self.written += words;
        }
    }
}
