//! A table of observations. Any thread or signal handler writes an entry, nobody waits, and anyone reads.

use super::words::{load_all, store_all};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};
use crate::wire::Word;
use crate::wire::observed::{KEY, State};

/// Memory is put behind about this many words at once.
const COMMIT_WORDS: usize = 512;

/// The table of one topic.
#[derive(Clone, Copy)]
pub struct ObservedTable<'a> {
    words: &'a [AtomicU64],
    stride: usize,
    /// How many entries have memory behind them.
    committed: &'a AtomicU64,
}

impl<'a> ObservedTable<'a> {
    pub fn new(words: &'a [AtomicU64], stride: usize, committed: &'a AtomicU64) -> ObservedTable<'a> {
        ObservedTable { words, stride, committed }
    }

    #[inline]
    pub fn capacity(self) -> usize {
        self.words.len() / self.stride
    }

    /// The entry at `index`, if it has memory behind it.
    #[inline]
    pub fn get(self, index: usize) -> Option<ObservedEntry<'a>> {
        let words = self.words.get(index * self.stride..)?.get(..self.stride)?;
        ((index as u64) < self.committed.load(Relaxed)).then_some(ObservedEntry(words))
    }

    /// The entry at `index`. `commit_pages` puts memory behind words before they are touched.
    pub fn entry(self, index: usize, commit_pages: impl Fn(&[AtomicU64]) -> bool) -> Option<ObservedEntry<'a>> {
        let committed = self.committed.load(Relaxed) as usize;
        let end = self.capacity().min(index + 1 + COMMIT_WORDS / self.stride);
        if (committed..end).contains(&index) && commit_pages(&self.words[committed * self.stride..end * self.stride]) {
            self.committed.fetch_max(end as u64, Relaxed);
        }
        self.get(index)
    }

    /// The entries that have memory behind them.
    pub fn entries(self) -> impl Iterator<Item = ObservedEntry<'a>> + use<'a> {
        self.words.chunks_exact(self.stride).take(self.committed.load(Relaxed) as usize).map(ObservedEntry)
    }

    /// Finds the entry with `key` or takes a free one for it, looking from the index `start` on. The caller that has
    /// taken it must [`publish`](ObservedEntry::publish) it.
    pub fn claim(self, key: u64, start: usize, commit_pages: impl Fn(&[AtomicU64]) -> bool) -> Option<Claim<'a>> {
        for index in (start..self.capacity()).chain(0..start) {
            let entry = self.entry(index, &commit_pages)?;
            let stored = entry.word(KEY);
            let found = Some(stored.load(Relaxed)).filter(|&found| found != 0);
            match found.map_or_else(|| stored.compare_exchange(0, key, Relaxed, Relaxed), Err) {
                Err(other) if other != key => {}
                taken => return Some(Claim { index, entry, is_new: taken.is_ok() }),
            }
        }
        None
    }
}

/// An entry that belongs to one key for good.
pub struct Claim<'a> {
    pub index: usize,
    pub entry: ObservedEntry<'a>,
    pub is_new: bool,
}

/// An entry's words: its state, and room for a payload.
#[derive(Clone, Copy)]
pub struct ObservedEntry<'a>(&'a [AtomicU64]);

impl<'a> ObservedEntry<'a> {
    /// One word of the payload, which may be changed at any time.
    #[inline]
    pub fn word(self, at: usize) -> &'a AtomicU64 {
        &self.0[1 + at]
    }

    /// The most words of a payload.
    pub fn room(self) -> usize {
        self.0.len() - 1
    }

    pub fn state(self) -> State {
        State(self.0[0].load(Relaxed))
    }

    /// Replaces the payload with as much of `words` as fits. Says `false` instead if another thread is writing it.
    pub fn write(self, words: impl IntoIterator<Item = u64>) -> bool {
        self.publish(0, words)
    }

    /// As [`write`](Self::write), but the first `kept` words stay as they are.
    pub fn publish(self, kept: usize, words: impl IntoIterator<Item = u64>) -> bool {
        let lock = |state| Some(State(state)).filter(|state| !state.is_writing()).map(|state| state.writing().0);
        // Acquire: pairs with the release store below, by the last writer.
        let Ok(before) = self.0[0].fetch_update(Acquire, Relaxed, lock) else { return false };
        // Release: pairs with the acquire fence in `read`.
        fence(Release);
        let mut length = kept;
        store_all(&self.0[1 + kept..], words.into_iter().inspect(|_| length += 1));
        // Release: pairs with the acquires of the state above and in `read`.
        self.0[0].store(State(before).written(length.min(self.room())).0, Release);
        true
    }

    /// Copies the payload, and gives the state that it belongs to. Gives `None` if it was being written.
    pub fn read(self, into: &mut [Word]) -> Option<State> {
        // Acquire: pairs with the release store in `publish`.
        let state = State(self.0[0].load(Acquire));
        load_all(self.0[1..].get(..state.words())?, into.get_mut(..state.words())?);
        // Acquire: pairs with the release fence in `publish`.
        fence(Acquire);
        (!state.is_writing() && self.state() == state).then_some(state)
    }
}
