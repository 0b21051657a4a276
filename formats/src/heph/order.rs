//! Visiting events by their start, though the file has them by their end.
//!
//! The file is cut into blocks, which are merged. A block holds only its next few events, and is scanned again when it
//! needs more. So an event that lasts for the whole trace keeps nothing else in memory.

use std::cmp::Reverse;
use std::io::{self, Read, Seek};

use aftertrace_core::trace::{MergeKey, TimeMerge};

use super::packet::Packet;
use super::pages::Pages;

/// How many events a block takes at its first scan, and how many times more at each later one.
const FIRST_QUOTA: usize = 16;
const GROWTH: usize = 16;
/// With this many events held over all blocks, no quota grows.
const MAX_HELD: usize = 1 << 20;

/// Sound packets in a row, under one epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) epoch: Option<u64>,
    /// The earliest start of its events.
    pub(super) earliest: u64,
}

/// An event's place in the order: by start, and one that contains another before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) start: u64,
    pub(super) end: Reverse<u64>,
    /// Of two events with the same times, the later one in the file contains the other, unless they are instants.
    rank: u64,
}

impl MergeKey for Key {
    const MAX: Key = Key { start: u64::MAX, end: Reverse(0), rank: u64::MAX };
}

impl Key {
    fn new(start: u64, end: u64, offset: u64) -> Key {
        Key { start, end: Reverse(end), rank: if start == end { offset } else { !offset } }
    }

    pub(super) fn offset(self) -> u64 {
        if self.start == self.end.0 { self.rank } else { !self.rank }
    }
}

#[derive(Debug)]
struct Run {
    block: Block,
    shift: u64,
    /// The next events, the last first.
    held: Vec<Key>,
    /// How many events earlier scans took.
    taken: usize,
    has_more: bool,
}

#[derive(Debug, Default)]
pub(super) struct Order {
    runs: Vec<Run>,
    /// Each run's next event. For one that has not been scanned, something no later.
    merge: TimeMerge<Key>,
    held: usize,
    scanned: Vec<Key>,
}

impl Order {
    /// Takes each block with what to add to its times.
    pub(super) fn new(blocks: impl Iterator<Item = (Block, u64)>) -> Order {
        let mut order = Order::default();
        for (index, (block, shift)) in blocks.enumerate() {
            let start = block.earliest.saturating_add(shift);
            order.merge.set(index, Some(Key { start, end: Reverse(u64::MAX), rank: 0 }));
            order.runs.push(Run { block, shift, held: Vec::new(), taken: 0, has_more: true });
        }
        order
    }

    pub(super) fn next(&mut self, pages: &mut Pages<impl Read + Seek>) -> io::Result<Option<Key>> {
        while let Some((_, index)) = self.merge.first() {
            let key = self.runs[index].held.pop();
            if self.runs[index].held.is_empty() {
                self.refill(pages, index)?;
            }
            self.merge.set(index, self.runs[index].held.last().copied());
            if key.is_some() {
                return Ok(key);
            }
        }
        Ok(None)
    }

    fn refill(&mut self, pages: &mut Pages<impl Read + Seek>, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        self.held -= std::mem::take(&mut run.held).capacity();
        if !run.has_more {
            return Ok(());
        }
        self.scanned.clear();
        let mut at = run.block.from;
        while at < run.block.to {
            let bytes = pages.packet(at)?;
            if let Some(Packet::Event(event)) = Packet::parse(bytes) {
                let [start, end] = [event.start, event.end].map(|time| time.saturating_add(run.shift));
                self.scanned.push(Key::new(start, end, at));
            }
            at += bytes.len() as u64;
        }
        // The events come nearly in order, which this sort is quick with.
        self.scanned.sort();
        let left = self.scanned.get(run.taken..).unwrap_or_default();
        let quota = if self.held < MAX_HELD { FIRST_QUOTA.max(GROWTH * run.taken) } else { FIRST_QUOTA };
        run.held = left.iter().take(quota).rev().copied().collect();
        run.taken += run.held.len();
        run.has_more = left.len() > quota;
        self.held += run.held.capacity();
        Ok(())
    }
}
