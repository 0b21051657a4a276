//! Values that can be encoded straight into the ring: numbers and short strings. That runs none of the program's code.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::wire::value::{Head, MAX_PAYLOAD, Tag, is_small_int};

use super::encoder::pack;

/// The longest string that is plain. The ring must have room for this much, however short the string is.
const MAX_TEXT_BYTES: usize = 64;

/// What [`Value::plain`](super::Value::plain) gives. Programs cannot name it, so only this crate's types are plain.
#[derive(Clone, Copy, Debug)]
pub enum Plain<'a> {
    /// A value whose payload always fits in its head word.
    Head(Tag, u64),
    Uint(u64),
    Int(i64),
    F64(f64),
    Str(&'a str),
}

impl Plain<'_> {
    /// It depends only on the variant, so it is a constant after inlining, and the stores need no bounds checks.
    #[inline(always)]
    pub(crate) fn max_words(self) -> usize {
        match self {
            Plain::Head(..) | Plain::Uint(_) | Plain::Int(_) => 1,
            Plain::F64(_) => 2,
            Plain::Str(_) => 1 + MAX_TEXT_BYTES / 8,
        }
    }

    /// Stores the value as the field in `slot`, from `into[at]` on, and gives the place after it. Gives `None` for a
    /// long string, and for an integer that needs a second word: without those, the next value's place is a constant.
    #[inline(always)]
    pub(crate) fn write(self, slot: u16, into: &[AtomicU64], at: usize) -> Option<usize> {
        let (head, body) = into.get(at..at + self.max_words())?.split_first()?;
        let store = |index: usize, word: u64| _ = body.get(index).inspect(|cell| cell.store(word, Relaxed));
        let store_head = |tag, payload, body_words: usize| {
            head.store(Head::new(tag, slot, payload).0, Relaxed);
            Some(at + 1 + body_words)
        };
        match self {
            Plain::Head(tag, payload) => store_head(tag, payload, 0),
            Plain::Uint(number @ ..=MAX_PAYLOAD) => store_head(Tag::SmallUint, number, 0),
            Plain::Int(number) if is_small_int(number) => store_head(Tag::SmallInt, number as u64, 0),
            Plain::Uint(_) | Plain::Int(_) => None,
            Plain::F64(number) => {
                store(0, number.to_bits());
                store_head(Tag::F64, 0, 1)
            }
            Plain::Str(text) => store_head(Tag::Str, text.len() as u64, pack(text.as_bytes(), MAX_TEXT_BYTES, store)?),
        }
    }
}
