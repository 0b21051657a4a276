//! The words of a live file: a header, tables, and the pool of chunks.

use std::ops::Range;

use super::observed::Topic;
pub use super::open_entry as open;
use super::{chunk, history, status};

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
    /// As [`TABLES`], for the tables that version 1 lacks: small open entries, and the long history.
    pub const LATER_TABLES: usize = 448;
    /// How many entries of each of those have ever been used.
    pub const SMALL_OPEN_USED: usize = 454;
    pub const HISTORY_USED: usize = 455;
    /// Two words for each topic of observations: its table's offset (34 bits), stride (10 bits) and count (20 bits), and
    /// how many of its entries have memory behind them.
    pub const OBSERVED: usize = 456;
    /// The [mailbox](super::filter_mailbox) for changes of filter. Version 1 has none.
    pub const FILTER_MAILBOX: usize = super::HEADER_WORDS - super::filter_mailbox::WORDS;
}

const _: () = assert!(at::ENDING + status::ENDING_WORDS <= at::LATER_TABLES);
const _: () = assert!(at::OBSERVED + 2 * Topic::ALL.len() <= at::FILTER_MAILBOX);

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

/// Where a table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub offset: usize,
    pub stride: usize,
    pub count: usize,
}

impl Table {
    /// A table that the file does not have.
    pub const NONE: Table = Table { offset: 0, stride: open::STRIDE, count: 0 };

    pub fn range(self) -> Option<Range<usize>> {
        Some(self.offset..self.offset.checked_add(self.stride.checked_mul(self.count)?)?)
    }

    fn pack(self) -> u64 {
        (self.offset as u64) << 30 | (self.stride as u64) << 20 | self.count as u64
    }

    fn unpack(word: u64) -> Table {
        let table = Table {
            offset: (word >> 30) as usize,
            stride: word as usize >> 20 & 0x3ff,
            count: word as usize & 0xf_ffff,
        };
        if table.stride < 3 { Table::NONE } else { table }
    }
}

/// Where all tables are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LiveLayout {
    pub threads: Table,
    pub sites: Table,
    pub open: Table,
    pub small_open: Table,
    pub history: Table,
    /// By topic.
    pub observed: [Table; Topic::ALL.len()],
    pub chunks: Table,
}

impl LiveLayout {
    /// The least memory that leaves a few chunks.
    pub const MIN_BYTES: u64 = 128 << 10;
    /// The most memory whose chunks can be numbered.
    pub const MAX_BYTES: u64 = if usize::BITS > 32 { 64 << 30 } else { 1 << 30 };

    /// With less memory than this, the chunks are too few to spare any for the tables that version 1 lacks.
    const LATER_TABLES_FROM: u64 = 1 << 20;

    /// Divides `bytes` of memory: a sixteenth each for sites, open entries and small open entries, three thirty-seconds
    /// for the long history, a thirty-second for observations, and most of the rest for chunks.
    pub fn within(bytes: u64) -> LiveLayout {
        let words = (bytes.clamp(Self::MIN_BYTES, Self::MAX_BYTES) / 8) as usize;
        let mut offset = HEADER_WORDS;
        let mut next = |stride: usize, count: usize| {
            let table = Table { offset, stride, count };
            offset = (offset + stride * count).next_multiple_of(PAGE_WORDS);
            table
        };
        let later = if bytes < Self::LATER_TABLES_FROM { 0 } else { words };
        let shapes = Topic::ALL.map(|topic| topic.shape((later / 32).min(1 << 19)));
        // Recording threads write the tables before the sites, so those get their memory at the start.
        let (first_shapes, other_shapes) = shapes.split_at(Topic::Gauges as usize + 1);
        let words_of = |shapes: &[(usize, usize)]| shapes.iter().map(|(stride, count)| stride * count).sum();
        let threads = next(thread::STRIDE, (words / chunk::WORDS).clamp(64, MAX_THREADS));
        let mut first_observed = next(1, words_of(first_shapes)).offset;
        let sites = next(1, (words / 16).clamp(2048, 1 << 23));
        let open = next(open::STRIDE, (words / 16 / open::STRIDE).min(1 << 20));
        let small_open = next(open::SMALL_STRIDE, (later / 16 / open::SMALL_STRIDE).min(1 << 20));
        let history = next(history::STRIDE, (later / 32 * 3 / history::STRIDE).min(history::MAX_ENTRIES));
        let mut other_observed = next(1, words_of(other_shapes)).offset;
        let observed = std::array::from_fn(|topic| {
            let end = if topic < first_shapes.len() { &mut first_observed } else { &mut other_observed };
            let (stride, count) = shapes[topic];
            Table { offset: std::mem::replace(end, *end + stride * count), stride, count }
        });
        let chunks = Table { offset, stride: chunk::WORDS, count: (words - offset) / chunk::WORDS };
        LiveLayout { threads, sites, open, small_open, history, observed, chunks }
    }

    /// The size of the whole file.
    pub fn words(&self) -> usize {
        self.chunks.offset + self.chunks.stride * self.chunks.count
    }

    /// The words of the header that say where the tables are, each with its place.
    pub fn encode(&self) -> impl Iterator<Item = (usize, u64)> {
        let words = |table: Table| [table.offset, table.stride, table.count].map(|number| number as u64);
        let first = (at::TABLES..).zip([self.threads, self.sites, self.open, self.chunks].into_iter().flat_map(words));
        let later = (at::LATER_TABLES..).zip([self.small_open, self.history].into_iter().flat_map(words));
        first.chain(later).chain((at::OBSERVED..).step_by(2).zip(self.observed.map(Table::pack)))
    }

    /// The layout in a header, if it is one that can be read.
    pub fn decode(word: impl Fn(usize) -> u64) -> Option<LiveLayout> {
        let table = |start: usize, strides: Range<usize>| {
            let part = |part| usize::try_from(word(start + part)).ok();
            let table = Table { offset: part(0)?, stride: part(1)?, count: part(2)? };
            (strides.contains(&table.stride) && table.range().is_some()).then_some(table)
        };
        let entries = |start| table(start, open::RECORD + 1..1 << 10);
        let later = |start| if word(at::VERSION) == 1 { Some(Table::NONE) } else { entries(start) };
        Some(LiveLayout {
            threads: table(at::TABLES, thread::WORDS..1 << 10).filter(|threads| threads.count <= MAX_THREADS)?,
            sites: table(at::TABLES + 3, 1..2)?,
            open: entries(at::TABLES + 6)?,
            chunks: table(at::TABLES + 9, chunk::HEADER_WORDS..1 << 15)?,
            small_open: later(at::LATER_TABLES)?,
            history: later(at::LATER_TABLES + 3)?,
            observed: std::array::from_fn(|topic| Table::unpack(word(at::OBSERVED + 2 * topic))),
        })
    }
}
