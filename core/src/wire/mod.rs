//! The bytes of values, records, chunks and frames. No I/O, and no import from the rest of the crate.
#![forbid(unsafe_code)]

pub mod chunk;
pub mod frame;
pub mod live;
mod lz4;
pub mod planes;
pub mod record;
pub mod site;
pub mod status;
pub mod text;
pub mod value;

/// A 64-bit word as it lies in a file: little-endian, at any alignment.
pub type Word = [u8; 8];

/// The word at `index`, or 0 past the end, which is how a block that is shorter than ours reads.
#[inline(always)]
pub fn word_at(words: &[Word], index: usize) -> u64 {
    words.get(index).map_or(0, |word| u64::from_le_bytes(*word))
}

/// A reading of the recording's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub u64);

/// A thread's number, which counts from 1 and is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadNumber(pub u64);
