//! The words of a chunk: a header, a checkpoint of the calls that were open, then records.
//!
//! The checkpoint has, for each open frame from the outermost, its start ticks and a copy of its opening record.

use super::text;
use super::word::{ThreadNumber, Ticks, Word, word_at};

/// A chunk's size in a live file.
pub const WORDS: usize = 2048;
pub const HEADER_WORDS: usize = 20;
pub const NAME_WORDS: usize = 9;

/// Where each part of the header is.
pub mod at {
    pub const COMMIT: usize = 0;
    pub const THREAD: usize = 1;
    pub const SEQUENCE: usize = 2;
    pub const RECORDS_BEFORE: usize = 3;
    pub const TICKS: usize = 4;
    pub const TID: usize = 5;
    /// The checkpoint's words, or all ones if there is none; in the high half the processor, or all ones.
    pub const CHECKPOINT: usize = 6;
    pub const DROPS: usize = 7;
    pub const NAME: usize = 11;
}

/// Why a record never reached a ring: the index of a counter in [`Drops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    NoRoom,
    Reentered,
    ThreadEnded,
    Crashing,
}

/// Running counts of records that never reached a ring, by [`Dropped`].
pub type Drops = [u64; DROP_CAUSES];
pub const DROP_CAUSES: usize = 4;

pub fn drops_at(words: &[Word], start: usize) -> Drops {
    std::array::from_fn(|cause| word_at(words, start + cause))
}

/// The word that says how much of a chunk can be read.
///
/// ```text
/// bits 0..15 words | bit 15 sealed | bits 16..32 records | bits 32..64 lap
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commit(pub u64);

impl Commit {
    const SEALED: u64 = 1 << 15;

    /// The word of the same chunk after it has been emptied for reuse, which starts its next lap.
    pub const fn next_lap(self) -> Commit {
        Commit((self.lap().wrapping_add(1) as u64) << 32)
    }

    #[inline(always)]
    pub const fn plus(self, words: usize, records: u16) -> Commit {
        Commit(self.0 + words as u64 + ((records as u64) << 16))
    }

    /// The same word, marked so that nothing more is added on this lap.
    pub const fn sealed(self) -> Commit {
        Commit(self.0 | Self::SEALED)
    }

    #[inline(always)]
    pub const fn words(self) -> usize {
        (self.0 % Self::SEALED) as usize
    }

    /// As [`words`](Self::words), in one instruction less, for a word that is known not to be sealed.
    #[inline(always)]
    pub const fn unsealed_words(self) -> usize {
        self.0 as u16 as usize
    }

    pub const fn is_sealed(self) -> bool {
        self.0 & Self::SEALED != 0
    }

    pub const fn records(self) -> u16 {
        (self.0 >> 16) as u16
    }

    pub const fn lap(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// The header of a chunk, or of a piece of one in a file. With it, the records can be read without any earlier ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub commit: Commit,
    pub thread: ThreadNumber,
    /// How many chunks the thread had filled before this one.
    pub sequence: u64,
    pub records_before: u64,
    /// The time that the first record's delta is added to.
    pub ticks: Ticks,
    pub tid: u64,
    /// `None` in a piece that continues another.
    pub checkpoint_words: Option<u32>,
    pub cpu: Option<u32>,
    /// The thread's drops before the chunk began or, once it is sealed, before it ended.
    pub drops: Drops,
    pub name: [u64; NAME_WORDS],
}

impl Header {
    pub fn encode_name(name: &str) -> [u64; NAME_WORDS] {
        let mut words = text::encode(name, NAME_WORDS);
        std::array::from_fn(|_| words.next().unwrap_or(0))
    }

    /// The name as text of at most `N` words. It does not allocate.
    pub fn short_name<const N: usize>(&self) -> [u64; N] {
        let bytes = self.name.map(u64::to_le_bytes);
        let name = bytes[1..]
            .as_flattened()
            .get(..self.name[0] as usize)
            .unwrap_or(&[])
            .utf8_chunks()
            .next()
            .map_or("", |text| text.valid());
        let mut words = text::encode(name, N);
        std::array::from_fn(|_| words.next().unwrap_or(0))
    }

    pub fn name(&self) -> String {
        text::at(&self.name.map(u64::to_le_bytes), 0)
    }

    #[inline]
    pub fn encode(&self) -> [u64; HEADER_WORDS] {
        let half = |number: Option<u32>| u64::from(number.unwrap_or(u32::MAX));
        let mut words = [0; HEADER_WORDS];
        words[at::COMMIT] = self.commit.0;
        words[at::THREAD] = self.thread.0;
        words[at::SEQUENCE] = self.sequence;
        words[at::RECORDS_BEFORE] = self.records_before;
        words[at::TICKS] = self.ticks.0;
        words[at::TID] = self.tid;
        words[at::CHECKPOINT] = half(self.checkpoint_words) | half(self.cpu) << 32;
        words[at::DROPS..at::NAME].copy_from_slice(&self.drops);
        words[at::NAME..].copy_from_slice(&self.name);
        words
    }

    pub fn decode(words: &[Word]) -> Header {
        let half = |shift: u32| Some((word_at(words, at::CHECKPOINT) >> shift) as u32).filter(|&half| half != u32::MAX);
        Header {
            commit: Commit(word_at(words, at::COMMIT)),
            thread: ThreadNumber(word_at(words, at::THREAD)),
            sequence: word_at(words, at::SEQUENCE),
            records_before: word_at(words, at::RECORDS_BEFORE),
            ticks: Ticks(word_at(words, at::TICKS)),
            tid: word_at(words, at::TID),
            checkpoint_words: half(0),
            cpu: half(32),
            drops: drops_at(words, at::DROPS),
            name: std::array::from_fn(|index| word_at(words, at::NAME + index)),
        }
    }

    /// How many records the thread had written by the end of this chunk or piece.
    pub fn records_after(&self) -> u64 {
        self.records_before.saturating_add(self.commit.records().into())
    }
}
