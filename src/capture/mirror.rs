//! Copies of open spans and annotations in the open table, where they outlive the ring's wrap.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

use aftertrace_core::ring::{Begin, OpenIndex, OpenTable, store_all};
use aftertrace_core::sys::{keeping_errno, memory};
use aftertrace_core::wire::chunk::at;
use aftertrace_core::wire::record::{First, MAX_VALUE_WORDS, copy_within, kind, site_word};
use aftertrace_core::wire::value::Head;
use aftertrace_core::wire::{ThreadNumber, Ticks};
use crossbeam_utils::Backoff;

use super::shared::Shared;

/// How often a thread tries for an entry that another is updating. It never waits longer, because the other may be stopped.
const UPDATE_TRIES: usize = 70;

/// The record of an entry, followed by words that mean nothing.
type EntryRecord = [u64; OpenTable::RECORD_WORDS];

/// A few free entries that one thread keeps, so that it seldom touches the table's shared free list.
pub(super) struct EntryCache {
    count: Cell<usize>,
    entries: [Cell<Option<OpenIndex>>; 8],
}

impl EntryCache {
    pub(super) const fn new() -> EntryCache {
        EntryCache { count: Cell::new(0), entries: [const { Cell::new(None) }; 8] }
    }

    /// Copies a record, given word by word, into a free entry. If there is none, that is counted.
    #[inline]
    pub(super) fn mirror(
        &self,
        shared: &Shared,
        thread: ThreadNumber,
        ticks: Ticks,
        record: impl Fn(usize) -> u64,
    ) -> Option<OpenIndex> {
        let entry = self.take_or_allocate(shared)?;
        shared.open.entry(entry).fill(thread, ticks, record);
        Some(entry)
    }

    /// A free entry. If there is none, that is counted.
    #[inline]
    pub(super) fn take_or_allocate(&self, shared: &Shared) -> Option<OpenIndex> {
        self.take().or_else(|| allocate(shared))
    }

    /// Takes back an entry that is clear, and keeps it for next time if `may_keep`.
    #[inline]
    pub(super) fn put(&self, shared: &Shared, entry: OpenIndex, may_keep: bool) {
        match self.entries.get(self.count.get()).filter(|_| may_keep && !shared.open.is_small(entry)) {
            Some(spare) => {
                spare.set(Some(entry));
                self.count.set(self.count.get() + 1);
            }
            None => shared.open.release(entry),
        }
    }

    #[inline]
    fn take(&self) -> Option<OpenIndex> {
        self.count.set(self.count.get().checked_sub(1)?);
        self.entries.get(self.count.get())?.get()
    }

    pub(super) fn give_back(&self, shared: &Shared) {
        std::iter::from_fn(|| self.take()).for_each(|entry| shared.open.release(entry));
    }
}

#[cold]
fn allocate(shared: &Shared) -> Option<OpenIndex> {
    let entry = keeping_errno(|| shared.open.allocate(memory::commit_pages));
    if entry.is_none() {
        shared.count_untracked();
    }
    entry
}

/// Merges encoded `values` into the entry of a span, in place of those of the same fields. A failure is counted.
pub(super) fn merge(shared: &Shared, entry: OpenIndex, site: u32, span: u64, values: &[u64]) {
    update(shared, entry, |record| {
        if !is_of(record, span) {
            // The span is pending, and this is its first update.
            store_all(record, [First::extended(kind::BEGIN, 0, 4).0, site_word(site, 0), span, 0]);
        }
        merge_into(record, values);
    });
}

/// Copies `begin`, the begin record of a pending span, into its entry, and keeps the updates that are there.
/// Says `false`, which is counted, if another thread does not let go of the entry.
pub(super) fn complete(shared: &Shared, entry: OpenIndex, span: u64, begin: &[AtomicU64]) -> bool {
    let copy_begin = |record: &[AtomicU64]| {
        let word = |at: usize| begin.get(at).map_or(0, |word| word.load(Relaxed));
        copy_within(word, record.len(), |at, word| record[at].store(word, Relaxed));
    };
    update(shared, entry, |record| {
        if !is_of(record, span) {
            return copy_begin(record);
        }
        let updates = load(record);
        copy_begin(record);
        merge_into(record, parts(&updates).map_or(&[], |(_, values)| values));
    })
}

/// The thread on which an open span began, and its begin record with its later values. Any thread may ask.
pub(super) fn read_begin(shared: &Shared, entry: OpenIndex, span: u64) -> Option<(ThreadNumber, EntryRecord)> {
    // The entry may be handed over during the first attempt, but only once.
    let thread = (0..2).find_map(|_| match shared.open.find_begin(entry) {
        Begin::InEntry(thread) => Some(thread),
        Begin::InChunk(address) => {
            let (thread, begin) = copy_from_chunk(shared, address, span)?;
            complete(shared, entry, span, &begin);
            Some(thread)
        }
    })?;
    let copy = Cell::new(None);
    update(shared, entry, |record| copy.set(is_of(record, span).then(|| load(record))));
    Some((thread, copy.get()?))
}

/// Copies the begin record of `span` out of another thread's chunk, if it is still at `address`.
fn copy_from_chunk(
    shared: &Shared,
    address: usize,
    span: u64,
) -> Option<(ThreadNumber, [AtomicU64; OpenTable::RECORD_WORDS])> {
    let (chunk, place) = shared.allocator.pool.find_address(address)?;
    let (lap, thread) = (chunk.commit().lap(), ThreadNumber(chunk.0[at::THREAD].load(Relaxed)));
    let word = |at: usize| chunk.0.get(place + at).map_or(0, |word| word.load(Relaxed));
    if First(word(0)).kind() != kind::BEGIN || word(2) != span {
        return None;
    }
    let copy = [const { AtomicU64::new(0) }; OpenTable::RECORD_WORDS];
    copy_within(word, copy.len(), |at, word| _ = copy.get(at).inspect(|cell| cell.store(word, Relaxed)));
    // Acquire: pairs with the release fence in `Chunk::recycle`, as in `Chunk::read`.
    fence(Acquire);
    (chunk.commit().lap() == lap).then_some((thread, copy))
}

fn update(shared: &Shared, entry: OpenIndex, change: impl Fn(&[AtomicU64])) -> bool {
    let backoff = Backoff::new();
    let tried = |_| {
        let updated = shared.open.entry(entry).update(&change);
        if !updated {
            backoff.spin();
        }
        updated
    };
    let is_updated = (0..UPDATE_TRIES).any(tried);
    if !is_updated {
        shared.count_untracked();
    }
    is_updated
}

/// Whether an entry's record is the begin of `span`. Ids are never reused, so a left-over record is of another span.
fn is_of(record: &[AtomicU64], span: u64) -> bool {
    First(record[0].load(Relaxed)).kind() == kind::BEGIN && record[2].load(Relaxed) == span
}

fn load(record: &[AtomicU64]) -> EntryRecord {
    std::array::from_fn(|at| record.get(at).map_or(0, |word| word.load(Relaxed)))
}

/// The words of a record before its values, and its values.
fn parts(record: &[u64]) -> Option<(&[u64], &[u64])> {
    let first = First(*record.first()?);
    record.get(..first.words())?.split_at_checked(first.words_before_values())
}

#[inline(never)]
fn merge_into(record: &[AtomicU64], newer: &[u64]) {
    let old = load(record);
    let Some((fixed, older)) = parts(&old) else { return };
    let first = First(old[0]);
    let slot = |value: &[u64]| Head(value[0]).slot();
    let kept = each_value(older).filter(|old| each_value(newer).all(|new| slot(new) != slot(old)));
    let mut merged = [0; OpenTable::RECORD_WORDS + MAX_VALUE_WORDS];
    let words = fixed.iter().chain(kept.flatten()).chain(newer);
    let count = merged.iter_mut().zip(words).map(|(cell, &word)| *cell = word).count();
    merged[0] = first.resized(count).0;
    let word = |at: usize| merged.get(at).copied().unwrap_or(0);
    copy_within(word, record.len(), |at, word| record[at].store(word, Relaxed));
}

/// The words of each value, its head first.
fn each_value(mut words: &[u64]) -> impl Iterator<Item = &[u64]> {
    std::iter::from_fn(move || words.split_off(..1 + Head(*words.first()?).body_words()?))
}
