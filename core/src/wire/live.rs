//! The words of a live file: a header, three tables, and the pool of chunks.

use std::ops::Range;

use super::{chunk, status};

pub const MAGIC: [u8; 8] = *b"AFTRLIVE";
/// The version that is written. Every earlier one is read too.
pub const VERSION: u64 = 2;
pub const HEADER_WORDS: usize = 512;
pub const MAX_THREADS: usize = 4096;
const PAGE_WORDS: usize = 512;

/// Where each part of the header is.
pub mod at {
    pub const MAGIC: usize = 0;
    pub const VERSION: usize = 1;
    /// The offset, stride and count of each table: threads, sites, open entries, chunks. Offsets and strides are in
    /// words.
    pub const TABLES: usize = 2;
    /// How many chunks have ever been used. Later chunks may have no memory behind them.
    pub const CHUNKS_USED: usize = 14;
    /// How many entries of the open table have ever been used.
    pub const OPEN_USED: usize = 15;
    /// The system's boot id, in two words. Ticks from different boots cannot be compared.
    pub const BOOT_ID: usize = 16;
    /// The limit in bytes on the program's dumps, for other processes that add a dump; 0 if it is not stated.
    pub const DISK: usize = 18;
    /// What the owner states about the file, as [`flag`](super::flag) bits.
    pub const FLAGS: usize = 19;
    /// Three words from the first process that found the owner dead: its pid, its start, and how many files it found.
    pub const FOUND_BY: usize = 20;
    /// How many heartbeats there have been. Its low bit says which of the two sync points that follow is the latest.
    pub const HEARTBEATS: usize = 24;
    pub const STATUS: usize = 32;
    pub const ENDING: usize = STATUS + super::status::WORDS;
    /// The [mailbox](super::filter_mailbox) for changes of filter. Version 1 has none.
    pub const FILTER_MAILBOX: usize = super::HEADER_WORDS - super::filter_mailbox::WORDS;
}

const _: () = assert!(at::ENDING + status::ENDING_WORDS <= HEADER_WORDS);

/// The bits of the header's flags.
pub mod flag {
    /// The file is locked for as long as its owner lives, whatever the filesystem.
    pub const LOCK_LASTS: u64 = 1;
    /// The owner has ended the recording and saved what it had to, so the file is of no use if it is still there.
    pub const DISCARDED: u64 = 2;
}

/// The words through which another process asks for a change of filter.
pub mod filter_mailbox {
    /// A [`phase`], and above it the request's serial.
    pub const STATE: usize = 0;
    pub const SERIAL_SHIFT: u32 = 8;
    /// For how many nanoseconds the filter is wanted; 0 for good.
    pub const DURATION: usize = 1;
    /// The filter, and then the answer.
    pub const TEXT: usize = 2;
    pub const TEXT_WORDS: usize = 30;
    pub const WORDS: usize = TEXT + TEXT_WORDS;

    pub mod phase {
        pub const FREE: u64 = 0;
        /// One side is writing the text.
        pub const WRITING: u64 = 1;
        pub const POSTED: u64 = 2;
        pub const TAKEN: u64 = 3;
        pub const ACCEPTED: u64 = 4;
        pub const REFUSED: u64 = 5;
    }
}

/// An entry of the thread table: the thread's number (0 if the slot is free), its tid, and its drops.
pub mod thread {
    pub const NUMBER: usize = 0;
    pub const TID: usize = 1;
    pub const DROPS: usize = 2;
    pub const WORDS: usize = DROPS + super::chunk::DROP_CAUSES;
    pub const STRIDE: usize = 8;
}

/// An entry of the open table: a copy of the record that began a span or an annotation.
pub mod open {
    /// Odd while the entry is being written.
    pub const VERSION: usize = 0;
    /// 0 if the entry is free; else the thread's number, or [`PENDING`] with a span's id.
    pub const THREAD: usize = 1;
    pub const TICKS: usize = 2;
    pub const RECORD: usize = 3;
    pub const STRIDE: usize = 32;
    /// The span is open, and its begin record is still only in its thread's current chunk. If the entry's record is of
    /// this span, it has the values that were recorded after the begin; otherwise it is left over, and means nothing.
    pub const PENDING: u64 = 1 << 63;
}

/// Where a table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub offset: usize,
    pub stride: usize,
    pub count: usize,
}

impl Table {
    pub fn range(self) -> Option<Range<usize>> {
        Some(self.offset..self.offset.checked_add(self.stride.checked_mul(self.count)?)?)
    }
}

/// Where all tables are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveLayout {
    pub threads: Table,
    pub sites: Table,
    pub open: Table,
    pub chunks: Table,
}

impl LiveLayout {
    /// The least memory that leaves a few chunks.
    pub const MIN_BYTES: u64 = 128 << 10;
    /// The most memory whose chunks can be numbered.
    pub const MAX_BYTES: u64 = if usize::BITS > 32 { 64 << 30 } else { 1 << 30 };

    /// Divides `bytes` of memory: a sixteenth each for sites and open entries, and most of the rest for chunks.
    pub fn within(bytes: u64) -> LiveLayout {
        let words = (bytes.clamp(Self::MIN_BYTES, Self::MAX_BYTES) / 8) as usize;
        let mut offset = HEADER_WORDS;
        let mut next = |stride: usize, count: usize| {
            let table = Table { offset, stride, count };
            offset = (offset + stride * count).next_multiple_of(PAGE_WORDS);
            table
        };
        let threads = next(thread::STRIDE, (words / chunk::WORDS).clamp(64, MAX_THREADS));
        let sites = next(1, (words / 16).clamp(2048, 1 << 23));
        let open = next(open::STRIDE, (words / 16 / open::STRIDE).min(1 << 20));
        let chunks = Table { offset, stride: chunk::WORDS, count: (words - offset) / chunk::WORDS };
        LiveLayout { threads, sites, open, chunks }
    }

    /// The size of the whole file.
    pub fn words(&self) -> usize {
        self.chunks.offset + self.chunks.stride * self.chunks.count
    }

    pub fn encode(&self) -> impl Iterator<Item = u64> {
        let tables = [self.threads, self.sites, self.open, self.chunks].into_iter();
        tables.flat_map(|table| [table.offset, table.stride, table.count]).map(|number| number as u64)
    }

    /// The layout in a header, if it is one that can be read.
    pub fn decode(word: impl Fn(usize) -> u64) -> Option<LiveLayout> {
        let table = |index: usize, strides: Range<usize>| {
            let part = |part| usize::try_from(word(at::TABLES + 3 * index + part)).ok();
            let table = Table { offset: part(0)?, stride: part(1)?, count: part(2)? };
            (strides.contains(&table.stride) && table.range().is_some()).then_some(table)
        };
        Some(LiveLayout {
            threads: table(0, thread::WORDS..1 << 10).filter(|threads| threads.count <= MAX_THREADS)?,
            sites: table(1, 1..2)?,
            open: table(2, open::RECORD + 1..1 << 10)?,
            chunks: table(3, chunk::HEADER_WORDS..1 << 15)?,
        })
    }
}
