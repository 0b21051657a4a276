//! Deciding whose ending the live file holds.
//!
//! A program's own signal handler may repair a fault or end the process, and several threads may be in one at once. The
//! live file holds the ending of the thread that entered last and has not left. A real ending replaces those for good.

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// An ending without its texts: the cause, its two details, the ticks and the thread.
pub(super) type Words = [u64; 5];
/// The words that say that there is no ending.
pub(super) const NO_ENDING: Words = [0, 0, 0, u64::MAX, u64::MAX];

/// One thread's run of the program's handler for one signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handler {
    pub(super) tid: u64,
    pub(super) signal: i32,
}

/// All but [`try_locked`](Self::try_locked) is for the thread that holds the lock. With more than `N` threads in
/// handlers, the one that entered first is forgotten.
pub(super) struct EndingOwner<const N: usize> {
    is_locked: AtomicBool,
    is_final: AtomicBool,
    entries: [Entry; N],
}

#[derive(Default)]
struct Entry {
    /// When the handler was entered, or 0 if the entry is free.
    since_ns: AtomicU64,
    tid: AtomicU64,
    signal: AtomicU32,
    words: [AtomicU64; 5],
}

impl Entry {
    fn since_ns(&self) -> u64 {
        self.since_ns.load(Relaxed)
    }

    fn handler(&self) -> Option<Handler> {
        (self.since_ns() != 0)
            .then(|| Handler { tid: self.tid.load(Relaxed), signal: self.signal.load(Relaxed) as i32 })
    }
}

impl<const N: usize> EndingOwner<N> {
    pub(super) fn new() -> Self {
        let entries = std::array::from_fn(|_| Entry::default());
        EndingOwner { is_locked: AtomicBool::new(false), is_final: AtomicBool::new(false), entries }
    }

    /// Runs `work` with the lock held, unless another thread holds it.
    pub(super) fn try_locked(&self, work: impl FnOnce()) -> Option<()> {
        // Acquire: pairs with the release below.
        self.is_locked.compare_exchange(false, true, Acquire, Relaxed).ok()?;
        work();
        // Release: pairs with the acquire above.
        self.is_locked.store(false, Release);
        Some(())
    }

    /// Makes `words` the ending, through `store`.
    pub(super) fn enter(&self, handler: Handler, now_ns: u64, words: Words, store: impl FnOnce(Words)) {
        let own = self.entries.iter().find(|entry| entry.handler() == Some(handler));
        let entry = own.or_else(|| self.entries.iter().min_by_key(|entry| entry.since_ns()));
        let Some(entry) = entry.filter(|_| !self.is_final.load(Relaxed)) else { return };
        entry.since_ns.store(now_ns.max(1), Relaxed);
        entry.tid.store(handler.tid, Relaxed);
        entry.signal.store(handler.signal as u32, Relaxed);
        entry.words.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
        store(words);
    }

    /// Forgets each handler that `has_left`, which also gets the time of its entry, and stores the ending that remains.
    pub(super) fn leave(&self, has_left: impl Fn(Handler, u64) -> bool, store: impl FnOnce(Words)) {
        let left = self.entries.iter().filter(|entry| entry.handler().is_some_and(|it| has_left(it, entry.since_ns())));
        if left.map(|entry| entry.since_ns.store(0, Relaxed)).count() > 0 && !self.is_final.load(Relaxed) {
            let latest = self.entries.iter().filter(|entry| entry.since_ns() != 0).max_by_key(|entry| entry.since_ns());
            store(latest.map_or(NO_ENDING, |entry| entry.words.each_ref().map(|word| word.load(Relaxed))));
        }
    }

    /// Says that the real ending is being stored, so that no handler's replaces it.
    pub(super) fn finish(&self) {
        self.is_final.store(true, Relaxed);
    }
}
