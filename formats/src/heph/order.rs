//! Visits events in order of their start times, although the file has them in order of their end times.
//!
//! The file is divided into blocks, which are merged. Only the next few events of each block are held, and the block is
//! scanned again when more are needed. So an event that lasts for the whole trace keeps nothing else in memory.

use std::cmp::Reverse;
use std::io::{self, Read, Seek};

use aftertrace_core::trace::{MergeKey, TimeMerge};

use super::packet::Packet;
use super::pages::Pages;

/// A block's first scan keeps `FIRST_QUOTA` events. Each later scan keeps `GROWTH` times as many as all before it.
const FIRST_QUOTA: usize = 16;
const GROWTH: usize = 16;
/// While this many events are held over all blocks, every scan keeps only `FIRST_QUOTA`.
const MAX_HELD: usize = 1 << 20;

/// Consecutive valid packets that share one epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) epoch: Option<u64>,
    /// The earliest start of its events.
    pub(super) earliest: u64,
}

/// Orders events by start time. Of two that start together, the one that contains the other comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EventKey {
    pub(super) start: u64,
    pub(super) end: Reverse<u64>,
    /// Of two events with the same times, the later one in the file contains the other, unless they are instants.
    rank: u64,
}

impl MergeKey for EventKey {
    const MAX: EventKey = EventKey { start: u64::MAX, end: Reverse(0), rank: u64::MAX };
}

impl EventKey {
    fn new(start: u64, end: u64, offset: u64) -> EventKey {
        EventKey { start, end: Reverse(end), rank: if start == end { offset } else { !offset } }
    }

    pub(super) fn offset(self) -> u64 {
        if self.start == self.end.0 { self.rank } else { !self.rank }
    }
}

#[derive(Debug)]
struct BlockCursor {
    block: Block,
    shift: u64,
    /// The block's next events, in reverse order.
    held: Vec<EventKey>,
    /// How many events earlier scans took.
    taken: usize,
    has_more: bool,
}

#[derive(Debug, Default)]
pub(super) struct EventOrder {
    cursors: Vec<BlockCursor>,
    /// The key of each block's next event. For a block that has not been scanned, it is a lower bound.
    merge: TimeMerge<EventKey>,
    held: usize,
    scanned: Vec<EventKey>,
}

impl EventOrder {
    /// `blocks` gives each block with the offset to add to its times.
    pub(super) fn new(blocks: impl Iterator<Item = (Block, u64)>) -> EventOrder {
        let mut order = EventOrder::default();
        for (index, (block, shift)) in blocks.enumerate() {
            let start = block.earliest.saturating_add(shift);
            order.merge.set(index, Some(EventKey { start, end: Reverse(u64::MAX), rank: 0 }));
            order.cursors.push(BlockCursor { block, shift, held: Vec::new(), taken: 0, has_more: true });
        }
        order
    }

    pub(super) fn next(&mut self, pages: &mut Pages<impl Read + Seek>) -> io::Result<Option<EventKey>> {
        while let Some((_, index)) = self.merge.first() {
            let key = self.cursors[index].held.pop();
            if self.cursors[index].held.is_empty() {
                self.refill(pages, index)?;
            }
            self.merge.set(index, self.cursors[index].held.last().copied());
            if key.is_some() {
                return Ok(key);
            }
        }
        Ok(None)
    }

    fn refill(&mut self, pages: &mut Pages<impl Read + Seek>, index: usize) -> io::Result<()> {
        let cursor = &mut self.cursors[index];
        self.held -= std::mem::take(&mut cursor.held).capacity();
        if !cursor.has_more {
            return Ok(());
        }
        self.scanned.clear();
        let mut at = cursor.block.from;
        while at < cursor.block.to {
            let bytes = pages.packet(at)?;
            if let Some(Packet::Event(event)) = Packet::parse(bytes) {
                let [start, end] = [event.start, event.end].map(|time| time.saturating_add(cursor.shift));
                self.scanned.push(EventKey::new(start, end, at));
            }
            at += bytes.len() as u64;
        }
        // The events are nearly in order already, which the stable sort handles quickly.
        self.scanned.sort();
        let left = self.scanned.get(cursor.taken..).unwrap_or_default();
        let quota = if self.held < MAX_HELD { FIRST_QUOTA.max(GROWTH * cursor.taken) } else { FIRST_QUOTA };
        cursor.held = left.iter().take(quota).rev().copied().collect();
        cursor.taken += cursor.held.len();
        cursor.has_more = left.len() > quota;
        self.held += cursor.held.capacity();
        Ok(())
    }
}
