//! The table of spans and annotations that are open but on no thread's stack, so that they outlive a ring's wrap.
//!
//! Most spans end in the chunk in which they began, and are never copied here. Their entry is only *pending*: one word
//! says that the span is open, and the entry still belongs to the thread that began the span. If the span outlives the
//! chunk, that thread fills the entry and hands it over to the span.

use std::num::NonZeroU32;

use super::entry_table::{Entry, EntryTable};
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::wire::live::open::{PENDING, RECORD, STRIDE, THREAD, TICKS};
use crate::wire::{ThreadNumber, Ticks};

/// An entry's number. The small entries are numbered after the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenIndex(pub NonZeroU32);

/// The words of an entry that say whether a span is pending in it, and where that span's begin record is. Only the thread
/// that owns the entry has this.
#[derive(Clone, Copy)]
pub struct SpanMarker<'a>(pub &'a [AtomicU64; 2]);

impl SpanMarker<'_> {
    /// Whether the last span has ended, on whichever thread.
    #[inline(always)]
    pub fn is_free(self) -> bool {
        // Acquire: pairs with the swap in `OpenTable::close`, which follows the span's last update of the entry.
        self.0[0].load(Acquire) == 0
    }

    #[inline(always)]
    pub fn set_pending(self, span: u64, begin_address: usize) {
        self.0[0].store(PENDING | span, Relaxed);
        self.0[1].store(begin_address as u64, Relaxed);
    }

    /// Ends the pending span on the thread that began it.
    #[inline(always)]
    pub fn clear(self) {
        self.0[0].store(0, Relaxed);
    }
}

/// Where an open span's begin record is.
pub enum Begin {
    /// In the entry, which has been handed over. The span began on this thread.
    InEntry(ThreadNumber),
    /// In its thread's current chunk, at this address. The entry may be handed over at any moment, and then the address is
    /// wrong, so the caller must check what it finds there.
    InChunk(usize),
}

/// The writing end of the open table.
pub struct OpenTable<'a> {
    entries: EntryTable<'a>,
    small_entries: EntryTable<'a>,
}

impl<'a> OpenTable<'a> {
    /// The most words of an entry's record.
    pub const RECORD_WORDS: usize = STRIDE - RECORD;

    pub fn new(entries: EntryTable<'a>, small_entries: EntryTable<'a>) -> OpenTable<'a> {
        OpenTable { entries, small_entries }
    }

    /// Takes a free entry, a small one if there is no other. `commit_pages` puts memory behind words before they are touched.
    pub fn allocate(&self, commit_pages: impl Fn(&[AtomicU64]) -> bool) -> Option<OpenIndex> {
        let small = || self.small_entries.allocate(&commit_pages)?.checked_add(self.entries.capacity() as u32);
        self.entries.allocate(&commit_pages).or_else(small).map(OpenIndex)
    }

    /// Gives back an entry that is clear.
    pub fn release(&self, entry: OpenIndex) {
        let (table, number) = self.locate(entry);
        table.release(number);
    }

    #[inline]
    pub fn is_small(&self, entry: OpenIndex) -> bool {
        entry.0.get() as usize > self.entries.capacity()
    }

    #[inline]
    pub fn entry(&self, entry: OpenIndex) -> Entry<'a> {
        let (table, number) = self.locate(entry);
        table.entry(number)
    }

    #[inline]
    fn locate(&self, entry: OpenIndex) -> (&EntryTable<'a>, NonZeroU32) {
        let small = NonZeroU32::new(entry.0.get().saturating_sub(self.entries.capacity() as u32));
        small.map_or((&self.entries, entry.0), |number| (&self.small_entries, number))
    }

    pub fn marker(&self, entry: OpenIndex) -> Option<SpanMarker<'a>> {
        self.entry(entry).0[THREAD..=TICKS].first_chunk().map(SpanMarker)
    }

    /// For any thread that keeps the entry's span open.
    pub fn find_begin(&self, entry: OpenIndex) -> Begin {
        let words = self.entry(entry).0;
        // Acquire: pairs with the release in `hand_over`.
        match words[THREAD].load(Acquire) {
            PENDING.. => Begin::InChunk(words[TICKS].load(Relaxed) as usize),
            thread => Begin::InEntry(ThreadNumber(thread)),
        }
    }

    /// Hands a pending entry, whose record the caller has completed, over to its span. Says `false` if the span has ended
    /// meanwhile, and then the entry is still the caller's.
    pub fn hand_over(&self, entry: OpenIndex, span: u64, thread: ThreadNumber, ticks: Ticks) -> bool {
        let words = self.entry(entry).0;
        words[TICKS].store(ticks.0, Relaxed);
        // Release: pairs with the acquires in `close` and `Entry::read`. Acquire: pairs with the swap in `close`.
        words[THREAD].compare_exchange(PENDING | span, thread.0, AcqRel, Acquire).is_ok()
    }

    /// Ends the entry's span, on any thread. Says whether the entry had been handed over, and so is now the caller's.
    #[inline]
    pub fn close(&self, entry: OpenIndex) -> bool {
        let is_handed_over = |word: u64| (1..PENDING).contains(&word);
        let word = &self.entry(entry).0[THREAD];
        // Acquire: pairs with the release in `hand_over`, after which no other thread writes this word.
        if is_handed_over(word.load(Acquire)) {
            word.store(0, Relaxed);
            return true;
        }
        // AcqRel: pairs with the exchange in `hand_over`, and with the load in `SpanMarker::is_free`.
        is_handed_over(word.swap(0, AcqRel))
    }
}
