//! The spans that a thread has begun in its current chunk, and that are still open.
//!
//! Such a span is cheap: its later records are one word each, and its entry in the open table is only pending. The low
//! bits of its id say which of this table's slots it has.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::{OpenIndex, Reservation, SpanMarker};
use aftertrace_core::wire::record::RECENT_SPANS as SLOTS;
use aftertrace_core::wire::{ThreadNumber, Ticks};
use crossbeam_utils::CachePadded;

use super::mirror;
use super::shared::Shared;

/// Threads take ids in blocks of this many, so that they seldom share a write.
const ID_BLOCK: u64 = 256 * SLOTS as u64;
/// The last base of a block that is never handed out. It makes a thread take a block for its first span.
const NO_BASE: u64 = (1 << 62) - SLOTS as u64;
/// No span has this id.
const NO_ID: u64 = u64::MAX;

static ID_BLOCKS: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));
/// The marker of a slot that has no entry. It is never free.
static NO_ENTRY: [AtomicU64; 2] = [AtomicU64::new(1), AtomicU64::new(0)];

/// The id for a new span, and its slot.
#[derive(Clone, Copy)]
pub(super) struct NewSpan {
    /// The id without the slot.
    base: u64,
    slot: usize,
    /// The slot has no entry if the open table is full.
    has_entry: bool,
}

impl NewSpan {
    #[inline(always)]
    pub(super) fn id(self) -> u64 {
        self.base | self.slot as u64
    }
}

#[repr(C)]
pub(super) struct RecentSpans {
    /// The last span's id without its slot.
    last_base: Cell<u64>,
    /// `last_base` at the last [`mirror`](Self::mirror).
    mirrored_base: Cell<u64>,
    /// A slot keeps its entry from one span to the next, until it hands the entry over.
    entries: [Cell<Option<OpenIndex>>; SLOTS],
    markers: [Cell<SpanMarker<'static>>; SLOTS],
    ids: [Cell<u64>; SLOTS],
    began: [Cell<Ticks>; SLOTS],
    /// Where each begin record is in the chunk.
    places: [Cell<u16>; SLOTS],
}

impl RecentSpans {
    pub(super) const fn new() -> RecentSpans {
        RecentSpans {
            last_base: Cell::new(NO_BASE),
            mirrored_base: Cell::new(NO_BASE),
            entries: [const { Cell::new(None) }; SLOTS],
            markers: [const { Cell::new(SpanMarker(&NO_ENTRY)) }; SLOTS],
            ids: [const { Cell::new(NO_ID) }; SLOTS],
            began: [const { Cell::new(Ticks(0)) }; SLOTS],
            places: [const { Cell::new(0) }; SLOTS],
        }
    }

    /// The fast path of [`choose`](Self::choose).
    #[inline(always)]
    pub(super) fn try_choose(&self) -> Option<NewSpan> {
        let base = self.last_base.get() + SLOTS as u64;
        if base.is_multiple_of(ID_BLOCK) {
            None
        } else {
            Some(NewSpan { base, slot: self.free_slot()?, has_entry: true })
        }
    }

    /// An id and a slot for a new span. It calls `mirror` if all slots are taken, and `allocate` if the slot has no entry.
    pub(super) fn choose(
        &self,
        shared: &Shared,
        mirror: impl FnOnce(),
        allocate: impl FnOnce() -> Option<OpenIndex>,
    ) -> NewSpan {
        let mut base = self.last_base.get() + SLOTS as u64;
        if base.is_multiple_of(ID_BLOCK) {
            // A block's first ids are skipped, since 0 is no id.
            base = ID_BLOCKS.fetch_add(1, Relaxed) * ID_BLOCK + SLOTS as u64;
        }
        let usable = || self.free_slot().or_else(|| self.entries.iter().position(|entry| entry.get().is_none()));
        let slot = usable().unwrap_or_else(|| {
            mirror();
            usable().unwrap_or(0)
        });
        if self.entries[slot].get().is_none() {
            self.set_entry(slot, allocate().and_then(|entry| Some((entry, shared.open.marker(entry)?))));
        }
        NewSpan { base, slot, has_entry: self.entries[slot].get().is_some() }
    }

    #[inline(always)]
    fn free_slot(&self) -> Option<usize> {
        self.markers.iter().position(|marker| marker.get().is_free())
    }

    /// Notes when and where the span began, and gives the span's entry, which is now pending.
    #[inline(always)]
    pub(super) fn add(&self, span: NewSpan, began: Ticks, begin: Reservation<'_>) -> Option<OpenIndex> {
        let slot = span.slot % SLOTS;
        self.last_base.set(span.base);
        if !span.has_entry {
            return None;
        }
        self.markers[slot].get().set_pending(span.id(), begin.words.as_ptr().addr());
        self.ids[slot].set(span.id());
        self.began[slot].set(began);
        self.places[slot].set(begin.place as u16);
        self.entries[slot].get()
    }

    #[inline(always)]
    pub(super) fn contains(&self, id: u64) -> bool {
        self.ids[id as usize % SLOTS].get() == id
    }

    /// When a span that this table [`contains`](Self::contains) began.
    #[inline(always)]
    pub(super) fn began(&self, id: u64) -> Ticks {
        self.began[id as usize % SLOTS].get()
    }

    /// Frees the slot of a span that this table [`contains`](Self::contains).
    #[inline(always)]
    pub(super) fn end(&self, id: u64) {
        self.markers[id as usize % SLOTS].get().clear();
    }

    /// Copies the begin record of each span that is still open from `chunk` into its entry, and hands the entry over.
    /// Afterwards the table contains no span.
    #[inline]
    pub(super) fn mirror(&self, shared: &Shared, thread: ThreadNumber, chunk: &[AtomicU64]) {
        if self.mirrored_base.replace(self.last_base.get()) == self.last_base.get() {
            return;
        }
        for slot in 0..SLOTS {
            let id = self.ids[slot].replace(NO_ID);
            let Some(entry) = self.entries[slot].get() else { continue };
            if self.markers[slot].get().is_free() {
                // A small entry is only for the time in which there are no others.
                if shared.open.is_small(entry) {
                    self.set_entry(slot, None);
                    shared.open.release(entry);
                }
                continue;
            }
            let is_complete =
                mirror::complete(shared, entry, id, chunk.get(self.places[slot].get().into()..).unwrap_or(&[]));
            // An entry that a stopped thread is updating is given up. It stays pending, so no reader takes it for a begin.
            if !is_complete || shared.open.hand_over(entry, id, thread, self.began[slot].get()) {
                self.set_entry(slot, None);
            }
        }
    }

    /// Returns the slots' entries to the open table, after a last [`mirror`](Self::mirror).
    pub(super) fn give_back(&self, shared: &Shared) {
        self.entries.iter().filter_map(Cell::get).for_each(|entry| shared.open.release(entry));
        self.forget();
    }

    /// Empties the table without touching the live file.
    pub(super) fn forget(&self) {
        (0..SLOTS).for_each(|slot| self.set_entry(slot, None));
        self.ids.iter().for_each(|id| id.set(NO_ID));
    }

    fn set_entry(&self, slot: usize, entry: Option<(OpenIndex, SpanMarker<'static>)>) {
        self.entries[slot].set(entry.map(|(entry, _)| entry));
        self.markers[slot].set(entry.map_or(SpanMarker(&NO_ENTRY), |(_, marker)| marker));
    }
}
