//! The word that everything is stored in, and the numbers that have types of their own.

/// A 64-bit word as it lies in a file: little-endian, at any alignment.
pub type Word = [u8; 8];

/// The word at `index`, or 0 past the end, so that the missing fields of a shorter block read as 0.
#[inline(always)]
pub fn word_at(words: &[Word], index: usize) -> u64 {
    words.get(index).map_or(0, |word| u64::from_le_bytes(*word))
}

/// A reading of the recording's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticks(pub u64);

/// A thread's number, which counts from 1 and is never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadNumber(pub u64);
