//! The blocks of words that describe a process: its status, its clock and its ending.

use super::text;
use super::word::{ThreadNumber, Ticks, Word, word_at};

/// The status block's size.
pub const WORDS: usize = 96;
pub const PROGRAM_WORDS: usize = 16;
pub const FILTER_WORDS: usize = 64;

/// Where each part of the status block is.
pub mod at {
    pub const PID: usize = 0;
    /// The [`SyncPoint`](super::SyncPoint) of time 0.
    pub const START: usize = 1;
    pub const FILTERED_SITES: usize = 4;
    /// Spans and annotations that found the open table full.
    pub const UNTRACKED: usize = 5;
    /// All records that threads which have ended wrote.
    pub const RETIRED_RECORDS: usize = 6;
    /// The drops of threads that have ended, and of those that have no slot.
    pub const RETIRED_DROPS: usize = 7;
    pub const PROGRAM: usize = 16;
    pub const FILTER: usize = 32;
}

/// Three clocks, read together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyncPoint {
    pub ticks: Ticks,
    pub monotonic_ns: u64,
    pub unix_ns: u64,
}

impl SyncPoint {
    pub const WORDS: usize = 3;

    pub const fn encode(self) -> [u64; Self::WORDS] {
        [self.ticks.0, self.monotonic_ns, self.unix_ns]
    }

    pub fn decode(word: impl Fn(usize) -> u64) -> SyncPoint {
        SyncPoint { ticks: Ticks(word(0)), monotonic_ns: word(1), unix_ns: word(2) }
    }
}

/// The codes of an ending's cause, each with what its two details are.
pub mod cause {
    pub const UNRECORDED: u64 = 0;
    pub const RUNNING: u64 = 1;
    /// the status; 1 if it is known
    pub const EXIT: u64 = 2;
    pub const SHUTDOWN: u64 = 3;
    pub const PANIC: u64 = 4;
    /// the signal's number
    pub const SIGNAL: u64 = 5;
    /// the signal's number; the address
    pub const FAULT: u64 = 6;
    pub const STACK_OVERFLOW: u64 = 7;
    pub const REQUESTED: u64 = 8;
    /// the site; nanoseconds
    pub const SLOW: u64 = 9;
    /// the site; nanoseconds
    pub const STUCK: u64 = 10;
    /// The detail is the site.
    pub const EVENT: u64 = 11;
}

/// An ending block, with text of type `T`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EndingBlock<T> {
    pub cause: u64,
    pub details: [u64; 2],
    pub ticks: Option<Ticks>,
    pub thread: Option<ThreadNumber>,
    pub suppressed: u64,
    pub location: T,
    pub message: T,
}

/// The most words of an ending block.
pub const ENDING_WORDS: usize = 320;
const LOCATION_WORDS: usize = 57;
const MESSAGE_WORDS: usize = 257;

impl EndingBlock<&str> {
    pub fn encode(&self) -> impl Iterator<Item = u64> {
        let ticks = self.ticks.map_or(u64::MAX, |ticks| ticks.0);
        let thread = self.thread.map_or(u64::MAX, |thread| thread.0);
        let fixed = [self.cause, self.details[0], self.details[1], ticks, thread, self.suppressed].into_iter();
        fixed.chain(text::encode(self.location, LOCATION_WORDS)).chain(text::encode(self.message, MESSAGE_WORDS))
    }
}

impl EndingBlock<String> {
    pub fn decode(words: &[Word]) -> Self {
        let optional = |index| Some(word_at(words, index)).filter(|&word| word != u64::MAX);
        let mut texts = words.get(6..).unwrap_or(&[]);
        EndingBlock {
            cause: word_at(words, 0),
            details: [word_at(words, 1), word_at(words, 2)],
            ticks: optional(3).map(Ticks),
            thread: optional(4).map(ThreadNumber),
            suppressed: word_at(words, 5),
            location: text::take(&mut texts).unwrap_or_default(),
            message: text::take(&mut texts).unwrap_or_default(),
        }
    }
}
