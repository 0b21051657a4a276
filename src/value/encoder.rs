//! Writes one value.

use std::fmt::{self, Debug, Display};
use std::time::Duration;

use aftertrace_core::wire::value::{Head, MAX_PAYLOAD, Tag, is_small_int};

use super::formatted;
use super::word::Word;
use crate::capture::Callsite;

/// The most bytes kept of one string.
pub(super) const MAX_TEXT_BYTES: usize = 1024;

/// Takes one value from [`Value::encode`](crate::Value::encode).
///
/// No method fails or allocates. A value that does not fit is cut, and marked as cut.
pub struct Encoder<'a> {
    /// The value's first word, which says `Elided` until a method replaces it.
    pub(super) head: &'a mut u64,
    pub(super) body: &'a mut [Word],
    /// The count of written words, which `Values::words` trusts. It includes `head`.
    pub(super) written: &'a mut usize,
    pub(super) slot: u16,
    pub(super) depth: u8,
}

impl<'a> Encoder<'a> {
    /// Counts the head in `written` now, and the body once it is written. Returns `None` if `buffer` is empty.
    #[inline(always)]
    pub(super) fn new(buffer: &'a mut [Word], written: &'a mut usize, slot: u16, depth: u8) -> Option<Encoder<'a>> {
        let (head, body) = buffer.split_first_mut()?;
        let head = head.write(Head::new(Tag::Elided, slot, 0).0);
        *written += 1;
        Some(Encoder { head, body, written, slot, depth })
    }

    /// Nothing, which shows as `None`.
    #[inline(always)]
    pub fn null(self) {
        self.scalar(Tag::Null, 0, []);
    }

    /// A truth value.
    #[inline(always)]
    pub fn bool(self, truth: bool) {
        self.scalar(Tag::Bool, truth.into(), []);
    }

    /// An unsigned integer.
    #[inline(always)]
    pub fn u64(self, number: u64) {
        if number <= MAX_PAYLOAD {
            self.scalar(Tag::SmallUint, number, [])
        } else {
            self.scalar(Tag::Uint, 0, [number])
        }
    }

    /// A signed integer.
    #[inline(always)]
    pub fn i64(self, number: i64) {
        let bits = number as u64;
        if is_small_int(number) { self.scalar(Tag::SmallInt, bits, []) } else { self.scalar(Tag::Int, 0, [bits]) }
    }

    /// A wide unsigned integer.
    #[inline]
    pub fn u128(self, number: u128) {
        self.scalar(Tag::Uint128, 0, [number as u64, (number >> 64) as u64]);
    }

    /// A wide signed integer.
    #[inline]
    pub fn i128(self, number: i128) {
        self.scalar(Tag::Int128, 0, [number as u64, (number >> 64) as u64]);
    }

    /// A single-precision number.
    #[inline(always)]
    pub fn f32(self, number: f32) {
        self.scalar(Tag::F32, number.to_bits().into(), []);
    }

    /// A double-precision number.
    #[inline(always)]
    pub fn f64(self, number: f64) {
        self.scalar(Tag::F64, 0, [number.to_bits()]);
    }

    /// A character.
    #[inline(always)]
    pub fn char(self, character: char) {
        self.scalar(Tag::Char, character.into(), []);
    }

    /// An address. What it points to is not read.
    #[inline(always)]
    pub fn pointer<T: ?Sized>(self, pointer: *const T) {
        self.scalar(Tag::Pointer, 0, [pointer.addr() as u64]);
    }

    /// A length of time.
    #[inline]
    pub fn duration(self, time: Duration) {
        self.scalar(Tag::Duration, time.subsec_nanos().into(), [time.as_secs()]);
    }

    /// A string, of which at most 1024 bytes are kept.
    #[inline(always)]
    pub fn str(self, text: &str) {
        let capacity = self.text_capacity();
        let kept = if text.len() <= capacity { text.as_bytes() } else { formatted::prefix(text, capacity) };
        self.text(Tag::Str, kept, kept.len() < text.len());
    }

    /// Bytes that need not be text, of which at most 1024 are kept.
    #[inline]
    pub fn bytes(self, bytes: &[u8]) {
        let kept = &bytes[..bytes.len().min(self.text_capacity())];
        self.text(Tag::Bytes, kept, kept.len() < bytes.len());
    }

    /// What `Debug` prints, of which at most 1024 bytes are kept.
    #[inline]
    pub fn debug(self, value: impl Debug) {
        self.format(Tag::Formatted, format_args!("{value:?}"));
    }

    /// What `Display` prints, of which at most 1024 bytes are kept.
    #[inline]
    pub fn display(self, value: impl Display) {
        self.format(Tag::Formatted, format_args!("{value}"));
    }

    /// Writes the text that `arguments` print, with the tag `Str` or `Formatted`.
    pub(crate) fn format(self, tag: Tag, arguments: fmt::Arguments<'_>) {
        self.format_inline(tag, arguments);
    }

    /// As [`format`](Self::format), for the one caller that formats on nearly every record.
    #[inline(always)]
    pub(crate) fn format_inline(self, tag: Tag, arguments: fmt::Arguments<'_>) {
        let words = self.text_capacity() / 8;
        if let Some(printed) = formatted::print(&mut self.body[..words], arguments) {
            *self.head = Head::new(tag, self.slot, printed.bytes as u64).cut_if(printed.cut).0;
            *self.written += printed.bytes.div_ceil(8);
        }
    }

    /// Writes a bit mask. The site `shape` has the names of its flags.
    #[inline]
    pub(crate) fn flags(self, shape: &'static Callsite, bits: u64) {
        match shape.active() {
            Some(shape) => self.scalar(Tag::Flags, shape.id().into(), [bits]),
            None => self.u64(bits),
        }
    }

    #[inline(always)]
    fn scalar<const N: usize>(self, tag: Tag, payload: u64, body: [u64; N]) {
        if let Some(buffer) = self.body.first_chunk_mut() {
            *buffer = body.map(Word::new);
            *self.head = Head::new(tag, self.slot, payload).0;
            *self.written += N;
        }
    }

    #[inline(always)]
    fn text_capacity(&self) -> usize {
        self.body.len().min(MAX_TEXT_BYTES / 8) * 8
    }

    #[inline(always)]
    fn text(self, tag: Tag, bytes: &[u8], cut: bool) {
        let words = bytes.len().div_ceil(8);
        let Some(buffer) = self.body.get_mut(..words) else { return };
        pack(bytes, usize::MAX, |index, word| _ = buffer.get_mut(index).map(|place| place.write(word)));
        *self.head = Head::new(tag, self.slot, bytes.len() as u64).cut_if(cut).0;
        *self.written += words;
    }
}

impl Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}

/// Gives `put` each word of `bytes` with its index, unless there are over `limit` bytes, and says how many those are. The
/// last word is padded with zeros. Whole words are stored, because loading a word that was stored in pieces stalls,
/// and short texts avoid `memcpy`.
#[inline(always)]
pub(super) fn pack(bytes: &[u8], limit: usize, mut put: impl FnMut(usize, u64)) -> Option<usize> {
    let word_at = |at: usize| bytes.get(at..).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word));
    let last_word = || word_at(bytes.len() - 8) >> (bytes.len().wrapping_mul(56) % 64);
    if (9..=16).contains(&bytes.len()) {
        put(0, word_at(0));
        put(1, last_word());
        return Some(2);
    }
    match bytes.len() {
        0 => {}
        1..=7 => put(0, short_word(bytes)),
        len if len <= limit => {
            (0..(len - 1) / 8).for_each(|index| put(index, word_at(8 * index)));
            put((len - 1) / 8, last_word());
        }
        _ => return None,
    }
    Some(bytes.len().div_ceil(8))
}

/// Packs fewer than eight bytes into one word, using overlapping loads.
#[inline(always)]
fn short_word(bytes: &[u8]) -> u64 {
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        return u64::from(u32::from_le_bytes(*low)) | u64::from(u32::from_le_bytes(*high)) << ((bytes.len() - 4) * 8);
    }
    let placed = |at: usize| bytes.get(at).map_or(0, |&byte| u64::from(byte) << (at * 8));
    placed(0) | placed(1) | placed(2)
}
