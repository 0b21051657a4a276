//! Writing an extended record: any record that is more than one short word and an address.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_array;
use aftertrace_core::wire::record::{First, MAX_VALUE_WORDS};

use super::local::{Local, Room, WriteRequest};
use super::payload::Payload;

/// An extended record up to its values: its first word, and `N` more.
#[derive(Clone, Copy)]
pub(super) struct Extended<const N: usize> {
    kind: u8,
    flags: u8,
    fixed: [u64; N],
}

impl<const N: usize> Extended<N> {
    #[inline(always)]
    pub(super) fn new(kind: u8, flags: u8, fixed: [u64; N]) -> Self {
        Extended { kind, flags, fixed }
    }

    #[inline(always)]
    pub(super) fn request(self, values: &[u64]) -> WriteRequest {
        WriteRequest::of(1 + N + bounded(values).len())
    }

    /// Writes the words before the values, which are in place, and commits `words` words as `records` records.
    #[inline(always)]
    pub(super) fn commit(self, local: &Local, room: Room, words: usize, records: u16) {
        let Some((first, rest)) = room.reservation.words.split_first() else { return };
        let Some(fixed) = rest.first_chunk() else { return };
        first.store(First::extended(self.kind, self.flags, words).after(room.delta.0 as u32), Relaxed);
        store_array(fixed, self.fixed);
        local.commit(room, words, records);
    }

    /// Writes and commits the record in the room that was made for its [`request`](Self::request).
    #[inline(always)]
    pub(super) fn write(self, local: &Local, room: Room, values: &[u64], records: u16) {
        self.commit(local, room, store_values(room, 1 + N, values), records);
    }

    /// The fast path for one timed record.
    #[inline(always)]
    pub(super) fn try_append(self, local: &Local, values: impl Payload) -> Option<()> {
        let (room, words) = local.try_reserve_with(1 + N, values, true)?;
        self.commit(local, room, words, 1);
        Some(())
    }

    /// The slow path for one timed record. It gives the record's words, or `None` if it was counted as lost.
    #[inline(always)]
    pub(super) fn append(self, local: &Local, values: &[u64]) -> Option<&'static [AtomicU64]> {
        let room = local.reserve(self.request(values))?;
        self.write(local, room, values, 1);
        Some(room.reservation.words)
    }
}

/// Stores `values` in `room` after `fixed` words, and gives the record's length.
#[inline(always)]
pub(super) fn store_values(room: Room, fixed: usize, values: &[u64]) -> usize {
    fixed + room.reservation.words.get(fixed..).and_then(|into| bounded(values).write(into)).unwrap_or(0)
}

/// The encoder gives no more words than a new chunk has room for.
#[inline(always)]
fn bounded(values: &[u64]) -> &[u64] {
    if values.len() <= MAX_VALUE_WORDS { values } else { &[] }
}
