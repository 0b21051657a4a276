//! A table of entries of one size, each with a record: any thread takes, fills and frees them, and anyone reads them.

use std::num::NonZeroU32;

use crossbeam_utils::CachePadded;

use super::words::load_all;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::wire::live::open::{PENDING, RECORD, THREAD, TICKS, VERSION};
use crate::wire::record::{First, copy_within};
use crate::wire::{ThreadNumber, Ticks, Word, word_at};

/// The writing end of a table. Its entries are numbered from 1.
pub struct EntryTable<'a> {
    words: &'a [AtomicU64],
    stride: usize,
    used: &'a AtomicU64,
    /// A stack of free entries. The low half is its top, and the high half counts changes against the ABA problem.
    free: CachePadded<AtomicU64>,
    below: Box<[AtomicU32]>,
}

impl<'a> EntryTable<'a> {
    pub fn new(words: &'a [AtomicU64], stride: usize, used: &'a AtomicU64) -> EntryTable<'a> {
        let below = (0..words.len() / stride).map(|_| AtomicU32::new(0)).collect();
        EntryTable { words, stride, used, free: AtomicU64::new(0).into(), below }
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.below.len()
    }

    /// Takes a free entry. `commit_pages` puts memory behind words before they are touched.
    pub fn allocate(&self, commit_pages: impl Fn(&[AtomicU64]) -> bool) -> Option<NonZeroU32> {
        let top = |stack: u64| NonZeroU32::new(stack as u32);
        let popped = |stack| Some(changed(stack, self.below[index(top(stack)?)].load(Relaxed)));
        // Acquire: pairs with the release in `release`.
        if let Ok(stack) = self.free.fetch_update(Acquire, Acquire, popped) {
            return top(stack);
        }
        let fresh = |used: u64| self.words.chunks_exact(self.stride).nth(used as usize).filter(|it| commit_pages(it));
        top(self.used.fetch_update(Relaxed, Relaxed, |used| fresh(used).map(|_| used + 1)).ok()? + 1)
    }

    /// Gives back an entry that is clear.
    pub fn release(&self, number: NonZeroU32) {
        // Release: pairs with the acquire in `allocate`.
        let _always = self.free.fetch_update(Release, Relaxed, |stack| {
            self.below[index(number)].store(stack as u32, Relaxed);
            Some(changed(stack, number.get()))
        });
    }

    #[inline]
    pub fn entry(&self, number: NonZeroU32) -> Entry<'a> {
        Entry(&self.words[index(number) * self.stride..][..self.stride])
    }
}

#[inline]
fn index(number: NonZeroU32) -> usize {
    number.get() as usize - 1
}

fn changed(stack: u64, top: u32) -> u64 {
    ((stack >> 32) + 1) << 32 | u64::from(top)
}

/// An entry's words. Its version is odd while it is being written.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub(super) &'a [AtomicU64]);

impl<'a> Entry<'a> {
    /// Fills an entry that no other thread writes with a record, given word by word. Values that do not fit are cut.
    #[inline]
    pub fn fill(self, thread: ThreadNumber, ticks: Ticks, record: impl Fn(usize) -> u64) {
        let version = self.0[VERSION].load(Relaxed);
        self.0[VERSION].store(version + 1, Relaxed);
        self.rewrite(version, || {
            self.0[THREAD].store(thread.0, Relaxed);
            self.0[TICKS].store(ticks.0, Relaxed);
            let room = self.record();
            copy_within(record, room.len(), |at, word| room[at].store(word, Relaxed));
        });
    }

    /// Lets `change` rewrite the entry's record. Says `false` instead if another thread is doing so.
    pub fn update(self, change: impl FnOnce(&[AtomicU64])) -> bool {
        let lock = |version: u64| version.is_multiple_of(2).then_some(version + 1);
        // Acquire: pairs with the release in `rewrite`.
        let locked = self.0[VERSION].fetch_update(Acquire, Relaxed, lock);
        locked.map(|version| self.rewrite(version, || change(self.record()))).is_ok()
    }

    /// Runs `change` on an entry whose version the caller has made odd, and makes it even again.
    #[inline]
    fn rewrite(self, version: u64, change: impl FnOnce()) {
        // Release: pairs with the acquire fence in `read`.
        fence(Release);
        change();
        // Release: pairs with the acquires of the version in `read` and `update`.
        self.0[VERSION].store(version + 2, Release);
    }

    /// Marks an entry that was filled as holding nothing.
    #[inline]
    pub fn clear(self) {
        self.0[THREAD].store(0, Relaxed);
    }

    /// The words of the record, for a caller that knows that no thread is writing them.
    #[inline]
    pub fn record(self) -> &'a [AtomicU64] {
        &self.0[RECORD..]
    }

    /// Copies the entry, from its thread to the end of its record, and says how many words that is: 0 if it is free.
    /// Gives `None` if it was being written.
    pub fn read(self, into: &mut [Word]) -> Option<usize> {
        // Acquire: pairs with the release store in `rewrite`.
        let version = self.0[VERSION].load(Acquire);
        // Acquire: pairs with the release in `OpenTable::hand_over`.
        *into.first_mut()? = self.0[THREAD].load(Acquire).to_le_bytes();
        load_all(&self.0[TICKS..], &mut into[1..]);
        // Acquire: pairs with the release fence in `rewrite`.
        fence(Acquire);
        let words = RECORD - THREAD + First(word_at(into, RECORD - THREAD)).words();
        let steady = version.is_multiple_of(2) && self.0[VERSION].load(Relaxed) == version;
        steady.then_some(if word_at(into, 0) == 0 { 0 } else { words.min(self.0.len() - THREAD) })
    }

    /// Whether an entry that could not be read may be of something that began before `ticks`.
    pub(super) fn may_predate(self, ticks: Ticks) -> bool {
        let thread = self.0[THREAD].load(Relaxed);
        thread >= PENDING || thread != 0 && self.0[TICKS].load(Relaxed) < ticks.0
    }
}
