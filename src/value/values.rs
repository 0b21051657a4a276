//! A sequence of values that share one buffer: the fields of a record, or the parts of one value.

use aftertrace_core::wire::value::{Head, Tag};

use super::encoder::Encoder;
use super::word::Word;
use crate::capture::{Callsite, redaction};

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
    fill(&mut Values::of_record(&mut buffer, count))
}

/// The words that each of `count` values is guaranteed in a buffer of `words`: half an even share.
#[inline(always)]
const fn reserved_each(words: usize, count: usize) -> usize {
    let Some(share) = words.checked_div(count) else { return 0 };
    if share / 2 > SCALAR_WORDS {
        share / 2
    } else if share > SCALAR_WORDS {
        SCALAR_WORDS
    } else {
        share
    }
}

/// [`reserved_each`] for a whole record, by count. `tracing` gives its counts at run time, and dividing is slow.
const RESERVED_IN_RECORD: [u8; MAX_WORDS + 1] = {
    let (mut table, mut count) = ([0; _], 0);
    while count <= MAX_WORDS {
        table[count] = reserved_each(MAX_WORDS, count) as u8;
        count += 1;
    }
    table
};

/// Writes values one after another, and reserves space for those still to come.
#[derive(Debug)]
pub struct Values<'a> {
    buffer: &'a mut [Word],
    /// This many words at the start of `buffer` are written.
    len: usize,
    /// The words reserved for all the values that are still expected. It is negative after unexpected ones.
    reserved: isize,
    /// The words reserved for each expected value.
    reserved_each: isize,
    depth: u8,
    cut: bool,
}

impl<'a> Values<'a> {
    /// Each of the `count` values is guaranteed half an even share of `buffer`. More may follow if space is left.
    #[inline(always)]
    pub(crate) fn new(buffer: &'a mut [Word], count: usize, depth: u8) -> Values<'a> {
        let reserved_each = reserved_each(buffer.len(), count) as isize;
        Values { buffer, len: 0, reserved: count as isize * reserved_each, reserved_each, depth, cut: false }
    }

    /// As [`new`](Self::new), for the fields of a record.
    #[inline(always)]
    pub(crate) fn of_record(buffer: &'a mut [Word; MAX_WORDS], count: usize) -> Values<'a> {
        let reserved_each = RESERVED_IN_RECORD.get(count).map_or(0, |&words| isize::from(words));
        Values { buffer, len: 0, reserved: count as isize * reserved_each, reserved_each, depth: 0, cut: false }
    }

    /// Adds a value that is only a head. One word fits in the space that was reserved for it, whatever came before.
    #[inline(always)]
    pub(crate) fn push_head(&mut self, head: Head) {
        self.reserved -= self.reserved_each;
        if let Some(word) = self.buffer.get_mut(self.len) {
            word.write(head.0);
            self.len += 1;
        }
    }

    /// The encoder of the field in `slot`, or `None` if the buffer is full.
    #[inline(always)]
    pub(crate) fn next(&mut self, slot: u16) -> Option<Encoder<'_>> {
        self.reserved -= self.reserved_each;
        let end = self.buffer.len() - self.reserved.max(0) as usize;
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
        // SAFETY: only `push_head` and an `Encoder` advance `len`, and only over words of `buffer` that they have written.
        unsafe { std::slice::from_raw_parts(self.buffer.as_ptr().cast(), self.len) }
    }
}

/// The values that have parts.
impl Encoder<'_> {
    /// Writes an array, a tuple or `Some`, with space reserved for `count` parts.
    #[inline]
    pub(super) fn group(self, tag: Tag, count: usize, fill: impl FnOnce(&mut Values<'_>)) {
        self.nest(count, fill, |slot, parts| (Head::new(tag, slot, parts.len as u64), parts.len));
    }

    /// Writes a map as an array of pairs. A key that is text names its value, as a field's name does.
    #[inline]
    pub(super) fn map(self, fill: impl FnOnce(&mut Values<'_>)) {
        self.nest(0, fill, |slot, parts| {
            let words = if redaction::is_on() { redact(parts.buffer, parts.len, None) } else { parts.len };
            (Head::new(Tag::Array, slot, words as u64), words)
        });
    }

    /// Writes a struct or a variant with `count` fields. The site `shape` has the names of the type and its fields.
    #[inline]
    pub(crate) fn shaped(self, tag: Tag, shape: &'static Callsite, count: usize, fill: impl FnOnce(&mut Values<'_>)) {
        if let Some(shape) = shape.active() {
            self.nest(count, fill, |slot, parts| {
                let (shape, words) = match shape.is_redacted() {
                    true => (shape.without_flags(), redact(parts.buffer, parts.len, Some(shape.id()))),
                    false => (shape, parts.len),
                };
                (Head::shaped(tag, slot, shape.id(), words), words)
            });
        }
    }

    /// `finish` gives the head, and how many words of the parts are written.
    #[inline(always)]
    fn nest(
        self,
        count: usize,
        fill: impl FnOnce(&mut Values<'_>),
        finish: impl FnOnce(u16, Values<'_>) -> (Head, usize),
    ) {
        if self.depth < MAX_DEPTH {
            let mut parts = Values::new(self.body, count, self.depth + 1);
            fill(&mut parts);
            let is_cut = parts.is_cut();
            let (head, words) = finish(self.slot, parts);
            *self.head = head.cut_if(is_cut).0;
            *self.written += words;
        }
    }
}

/// Replaces the secrets among the `len` words that a [`Values`] has written to `buffer`, and gives their new length. They
/// are the fields of `shape`, or with `None` the items of a list. It takes no `Values`, which can then stay in registers.
#[cold]
#[inline(never)]
fn redact(buffer: &mut [Word], len: usize, shape: Option<u32>) -> usize {
    let (mut copy, room) = ([0; MAX_WORDS], buffer.len().min(MAX_WORDS));
    let parts = Values { len, ..Values::new(buffer, 0, 0) };
    let redacted = redaction::copy(shape, parts.words(), &mut copy[..room]);
    parts.buffer.iter_mut().zip(redacted).for_each(|(place, &word)| _ = place.write(word));
    redacted.len()
}
