//! The bytes of values, records, chunks and frames. No I/O, and no import from the rest of the crate.
#![forbid(unsafe_code)]

pub(crate) mod chunk;
pub(crate) mod frame;
pub(crate) mod live;
mod lz4;
pub(crate) mod planes;
pub(crate) mod record;
pub(crate) mod site;
pub(crate) mod status;
pub(crate) mod text;
pub(crate) mod value;

/// A 64-bit word as it lies in a file: little-endian, at any alignment.
pub(crate) type Word = [u8; 8];

/// The word at `index`, or 0 past the end, which is how a block that is shorter than ours reads.
#[inline(always)]
pub(crate) fn word_at(words: &[Word], index: usize) -> u64 {
    words.get(index).map_or(0, |word| u64::from_le_bytes(*word))
}

/// A reading of the recording's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticks(pub(crate) u64);

/// A thread's number, which counts from 1 and is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadNumber(pub(crate) u64);
