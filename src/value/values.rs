//! A run of values that share some room: those of a record, or the parts of one value.

use std::mem::MaybeUninit;

use super::{Encoder, Value};

/// The most words that the values of one record take.
pub(crate) const MAX_WORDS: usize = 256;
/// The words of the longest value that cannot be cut, a 128-bit integer.
const SCALAR_WORDS: usize = 3;

/// A word of room, which may not have been written yet.
pub(crate) type Word = MaybeUninit<u64>;

/// Gives `fill` room on the stack for `count` values. Its caller should be a function that is not inlined, so that
/// the room is given back before the traced code runs.
#[inline(always)]
pub(crate) fn with_buffer<R>(count: usize, fill: impl FnOnce(&mut Values<'_>) -> R) -> R {
    let mut buffer = [const { Word::uninit() }; MAX_WORDS];
    fill(&mut Values::new(&mut buffer, count, 0))
}

/// Writes values one after another, and keeps room for those still to come.
#[derive(Debug)]
pub struct Values<'a> {
    room: &'a mut [Word],
    /// This many words at the start of `room` are written.
    len: usize,
    /// The words kept back for the values that are still expected.
    kept_back: usize,
    /// The words kept back for each of them.
    reserve: usize,
    depth: u8,
    cut: bool,
}

impl<'a> Values<'a> {
    /// Each of the `count` values is sure of half an even share of `room`. More may follow if room is left.
    #[inline(always)]
    pub(crate) fn new(room: &'a mut [Word], count: usize, depth: u8) -> Values<'a> {
        let share = room.len().checked_div(count).unwrap_or(0);
        let reserve = (share / 2).max(SCALAR_WORDS).min(share);
        Values { room, len: 0, kept_back: count * reserve, reserve, depth, cut: false }
    }

    /// Adds `value` as the field in `slot`.
    #[inline(always)]
    pub fn push(&mut self, slot: u16, value: &(impl Value + ?Sized)) {
        if let Some(out) = self.next(slot) {
            value.encode(out);
        }
    }

    /// The encoder of the field in `slot`, or `None` when not a word is left.
    #[inline(always)]
    pub(crate) fn next(&mut self, slot: u16) -> Option<Encoder<'_>> {
        self.kept_back = self.kept_back.saturating_sub(self.reserve);
        let end = self.room.len() - self.kept_back;
        if self.len >= end {
            self.cut = true;
            return None;
        }
        Encoder::new(self.room.get_mut(self.len..end)?, &mut self.len, slot, self.depth)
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

    /// All that has been written.
    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        // SAFETY: only an `Encoder` advances `len`, and only over words of `room` that it has written.
        unsafe { std::slice::from_raw_parts(self.room.as_ptr().cast(), self.len) }
    }
}
