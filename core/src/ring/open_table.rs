//! The table of spans and annotations that are open but on no thread's stack, so that they outlive a ring's wrap.
//!
//! Most spans end in the chunk in which they began, and are never copied here. Their entry is only *pending*: one word
//! says that the span is open, and the entry still belongs to the thread that began the span. If the span outlives the
//! chunk, that thread fills the entry and hands it over to the span.

use crossbeam_utils::CachePadded;

use super::words::load_all;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::wire::live::open::{PENDING, RECORD, STRIDE, THREAD, TICKS, VERSION};
use crate::wire::record::{First, copy_within};
use crate::wire::{ThreadNumber, Ticks, Word, word_at};

/// An entry's place in the table, plus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenIndex(pub std::num::NonZeroU32);

impl OpenIndex {
    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The word of an entry that says whether a span is pending in it. Only the thread that owns the entry has this.
#[derive(Clone, Copy)]
pub struct SpanMarker<'a>(pub &'a AtomicU64);

impl SpanMarker<'_> {
    /// Whether the last span has ended, on whichever thread.
    #[inline(always)]
    pub fn is_free(self) -> bool {
        // Acquire: pairs with the swap in `OpenTable::close`, which follows the span's last update of the entry.
        self.0.load(Acquire) == 0
    }

    #[inline(always)]
    pub fn set_pending(self, span: u64) {
        self.0.store(PENDING | span, Relaxed);
    }

    /// Ends the pending span on the thread that began it.
    #[inline(always)]
    pub fn clear(self) {
        self.0.store(0, Relaxed);
    }
}

/// The writing end of the open table.
pub struct OpenTable<'a> {
    words: &'a [AtomicU64],
    used: &'a AtomicU64,
    /// A stack of free entries. The low half is its top, and the high half counts changes against the ABA problem.
    free: CachePadded<AtomicU64>,
    below: Box<[AtomicU32]>,
}

impl<'a> OpenTable<'a> {
    /// The most words of an entry's record.
    pub const RECORD_WORDS: usize = STRIDE - RECORD;

    pub fn new(words: &'a [AtomicU64], used: &'a AtomicU64) -> OpenTable<'a> {
        let below = (0..words.len() / STRIDE).map(|_| AtomicU32::new(0)).collect();
        OpenTable { words, used, free: AtomicU64::new(0).into(), below }
    }

    /// Takes a free entry. `commit_pages` puts memory behind words before they are touched.
    pub fn allocate(&self, commit_pages: impl Fn(&[AtomicU64]) -> bool) -> Option<OpenIndex> {
        let top = |stack: u64| std::num::NonZeroU32::new(stack as u32).map(OpenIndex);
        let popped = |stack| Some(changed(stack, self.below[top(stack)?.index()].load(Relaxed)));
        // Acquire: pairs with the release in `release`.
        if let Ok(stack) = self.free.fetch_update(Acquire, Acquire, popped) {
            return top(stack);
        }
        let fresh = |used: u64| self.words.chunks_exact(STRIDE).nth(used as usize).filter(|entry| commit_pages(entry));
        top(self.used.fetch_update(Relaxed, Relaxed, |used| fresh(used).map(|_| used + 1)).ok()? + 1)
    }

    /// Gives back an entry that is clear.
    pub fn release(&self, entry: OpenIndex) {
        // Release: pairs with the acquire in `allocate`.
        let _always = self.free.fetch_update(Release, Relaxed, |stack| {
            self.below[entry.index()].store(stack as u32, Relaxed);
            Some(changed(stack, entry.0.get()))
        });
    }

    /// Fills an entry that no other thread can reach with a record, given word by word.
    #[inline]
    pub fn fill(&self, entry: OpenIndex, thread: ThreadNumber, ticks: Ticks, record: impl Fn(usize) -> u64) {
        let words = self.entry(entry);
        let version = words[VERSION].load(Relaxed);
        words[VERSION].store(version + 1, Relaxed);
        rewrite(words, version, || {
            words[THREAD].store(thread.0, Relaxed);
            words[TICKS].store(ticks.0, Relaxed);
            // With a slice of a known length, the copy needs no bounds check for each word.
            let room = &words[RECORD..][..Self::RECORD_WORDS];
            copy_within(record, room.len(), |at, word| room[at].store(word, Relaxed));
        });
    }

    /// Lets `change` rewrite the entry's record. Says `false` instead if another thread is doing so.
    pub fn update(&self, entry: OpenIndex, change: impl FnOnce(&[AtomicU64])) -> bool {
        let words = self.entry(entry);
        // Acquire: pairs with the release in `rewrite`.
        let locked =
            words[VERSION].fetch_update(Acquire, Relaxed, |version| (version.is_multiple_of(2)).then_some(version + 1));
        locked.map(|version| rewrite(words, version, || change(&words[RECORD..]))).is_ok()
    }

    pub fn marker(&self, entry: OpenIndex) -> SpanMarker<'a> {
        SpanMarker(&self.entry(entry)[THREAD])
    }

    /// Hands a pending entry, whose record the caller has completed, over to its span. Says `false` if the span has ended
    /// meanwhile, and then the entry is still the caller's.
    pub fn hand_over(&self, entry: OpenIndex, span: u64, thread: ThreadNumber, ticks: Ticks) -> bool {
        let words = self.entry(entry);
        words[TICKS].store(ticks.0, Relaxed);
        // Release: pairs with the acquires in `close` and `OpenEntry::read`. Acquire: pairs with the swap in `close`.
        words[THREAD].compare_exchange(PENDING | span, thread.0, AcqRel, Acquire).is_ok()
    }

    /// Ends the entry's span, on any thread. Says whether the entry had been handed over, and so is now the caller's.
    #[inline]
    pub fn close(&self, entry: OpenIndex) -> bool {
        let is_handed_over = |word: u64| (1..PENDING).contains(&word);
        let word = &self.entry(entry)[THREAD];
        // Acquire: pairs with the release in `hand_over`, after which no other thread writes this word.
        if is_handed_over(word.load(Acquire)) {
            word.store(0, Relaxed);
            return true;
        }
        // AcqRel: pairs with the exchange in `hand_over`, and with the load in `SpanMarker::is_free`.
        is_handed_over(word.swap(0, AcqRel))
    }

    /// Marks an entry that was filled as holding nothing.
    #[inline]
    pub fn clear(&self, entry: OpenIndex) {
        self.entry(entry)[THREAD].store(0, Relaxed);
    }

    #[inline]
    fn entry(&self, entry: OpenIndex) -> &'a [AtomicU64] {
        &self.words[entry.index() * STRIDE..][..STRIDE]
    }
}

fn changed(stack: u64, top: u32) -> u64 {
    ((stack >> 32) + 1) << 32 | u64::from(top)
}

/// Runs `change` on an entry whose version the caller has made odd, and makes it even again.
#[inline]
fn rewrite(entry: &[AtomicU64], version: u64, change: impl FnOnce()) {
    // Release: pairs with the acquire fence in `OpenEntry::read`.
    fence(Release);
    change();
    // Release: pairs with the acquires of the version in `OpenEntry::read` and `OpenTable::update`.
    entry[VERSION].store(version + 2, Release);
}

/// The reading end of an entry.
#[derive(Clone, Copy)]
pub struct OpenEntry<'a>(pub(super) &'a [AtomicU64]);

impl OpenEntry<'_> {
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
        self.0[THREAD].load(Relaxed) != 0 && self.0[TICKS].load(Relaxed) < ticks.0
    }
}
