//! Copies of open spans and annotations in the open table, where they outlive the ring's wrap.

use std::cell::Cell;

use super::shared::Shared;
use crate::ring::OpenIndex;
use crate::sys::{keeping_errno, memory};
use crate::wire::{ThreadNumber, Ticks};

/// A thread's few free entries, which spare it the table's shared list.
pub(super) struct Spares {
    count: Cell<usize>,
    entries: [Cell<Option<OpenIndex>>; 8],
}

impl Spares {
    pub(super) const fn new() -> Spares {
        Spares { count: Cell::new(0), entries: [const { Cell::new(None) }; 8] }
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
        let entry = self.take().or_else(|| allocate(shared))?;
        shared.open.fill(entry, thread, ticks, record);
        Some(entry)
    }

    /// Clears an entry, and keeps it for next time if `may_keep`.
    #[inline]
    pub(super) fn unmirror(&self, shared: &Shared, entry: OpenIndex, may_keep: bool) {
        shared.open.clear(entry);
        match self.entries.get(self.count.get()).filter(|_| may_keep) {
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
    let entry = keeping_errno(|| shared.open.allocate(memory::back));
    if entry.is_none() {
        shared.count_untracked();
    }
    entry
}
