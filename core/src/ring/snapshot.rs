//! Copying a live file out as frames, while its threads go on.
//!
//! It takes no lock, does not allocate and needs little stack, so a signal handler can do it.

use super::entry_table::Entry;
use super::live::Live;
use super::site_table;
use super::words::load_all;
use crate::atomic::Ordering::{Acquire, Relaxed};
use crate::atomic::fence;
use crate::wire::frame::FrameKind;
use crate::wire::live::{MAX_THREADS, thread};
use crate::wire::observed::{self, State, Topic};
use crate::wire::status::{self, EndingBlock, SyncPoint};
use crate::wire::{Ticks, Word};

/// The scratch space that a snapshot needs.
pub const SCRATCH_WORDS: usize = 1 << 15;
const _: () = assert!(status::WORDS + MAX_THREADS * thread::WORDS <= SCRATCH_WORDS);

/// Takes frames. A sink that fails remembers the error, and its owner asks for it afterwards.
pub trait FrameSink {
    fn frame(&mut self, kind: FrameKind, words: &[Word]);

    /// Says whether records will be lost unless the next frames are taken more quickly.
    fn set_behind(&mut self, _is_behind: bool) {}
}

/// Copies parts of a live file to a sink.
pub struct Snapshot<'a> {
    pub live: Live<'a>,
    /// At least [`SCRATCH_WORDS`].
    pub scratch: &'a mut [Word],
    pub sink: &'a mut dyn FrameSink,
}

impl Snapshot<'_> {
    /// Copies everything. `now` is given if the process is still running, and `ending` replaces the file's own.
    pub fn all(&mut self, now: Option<SyncPoint>, ending: Option<&EndingBlock<&str>>) {
        let latest = now.or_else(|| self.live.last_heartbeat());
        // Sites and sync points are written twice, so that one damaged frame does not cost other frames their meaning.
        let status_words = self.status();
        (0..2).for_each(|_| self.sink.frame(FrameKind::STATUS, &self.scratch[..status_words]));
        self.describe(latest, ending);
        // The history comes before the chunks, so a record that it has and they lack was overwritten.
        self.entries(FrameKind::HISTORY, self.live.history_entries(), |_| ());
        self.open(now.map_or(Ticks(u64::MAX), |now| now.ticks));
        // The current chunks come first, since they have the begins of the spans that were just found pending.
        for is_sealed in [false, true] {
            for chunk in self.live.chunks().filter(|chunk| chunk.commit().is_sealed() == is_sealed) {
                if let Some(commit) = chunk.read(self.scratch) {
                    self.sink.frame(FrameKind::PIECE, &self.scratch[..commit.words()]);
                }
            }
        }
        self.observed(|_, _, _| true);
        self.describe(latest, ending);
        self.sink.frame(FrameKind::END, &[]);
    }

    /// Copies the sites, the sync points and the ending.
    pub fn describe(&mut self, latest: Option<SyncPoint>, ending: Option<&EndingBlock<&str>>) {
        if let Some(latest) = latest {
            self.words(FrameKind::SYNC, latest.encode());
        }
        match (ending, self.live.ending()) {
            (Some(ending), _) => self.words(FrameKind::ENDING, ending.encode()),
            (None, Some(stored)) => self.words(FrameKind::ENDING, stored.iter().map(|word| word.load(Relaxed))),
            (None, None) => {}
        }
        self.sites(0);
    }

    /// Gives the sink one frame of these words.
    pub fn words(&mut self, kind: FrameKind, words: impl IntoIterator<Item = u64>) {
        let count = self.scratch.iter_mut().zip(words).map(|(cell, word)| *cell = word.to_le_bytes()).count();
        self.sink.frame(kind, &self.scratch[..count]);
    }

    /// Puts a status frame's words in the scratch space, and says how many they are. The status must be read before the
    /// chunks, or it could count a record as lost that they hold.
    pub fn status(&mut self) -> usize {
        load_all(self.live.status(), self.scratch);
        // Acquire: pairs with the releases of the totals in `Live::retire_thread`.
        fence(Acquire);
        let mut used = status::WORDS;
        for slot in self.live.thread_slots() {
            let entry = &mut self.scratch[used..used + thread::WORDS];
            // Acquire: pairs with the release in `Live::retire_thread`, which clears the last thread's words.
            let number = slot.0[thread::NUMBER].load(Acquire);
            load_all(slot.0, entry);
            // Acquire: pairs with the release fence in `Live::claim_thread`.
            fence(Acquire);
            if number != 0 && slot.0[thread::NUMBER].load(Relaxed) == number {
                used += thread::WORDS;
            }
        }
        used
    }

    /// Copies the site table from `place` on, and gives the place of the first unfinished entry, for the next call.
    pub fn sites(&mut self, place: usize) -> usize {
        let (mut used, mut resume, mut finished) = (0, place, true);
        for (entry, after) in site_table::entries(self.live.sites(), place) {
            finished &= entry.is_some();
            if finished {
                resume = after;
            }
            let entry = entry.filter(|entry| entry.len() <= SCRATCH_WORDS).unwrap_or(&[]);
            self.make_room(FrameKind::SITES, &mut used, entry.len());
            load_all(entry, &mut self.scratch[used..]);
            used += entry.len();
        }
        self.make_room(FrameKind::SITES, &mut used, SCRATCH_WORDS);
        resume
    }

    /// Copies the open table. `before` is a time before this call.
    pub fn open(&mut self, before: Ticks) {
        let mut complete = true;
        // An entry that is being updated, perhaps by a thread that died there, still counts as open.
        self.entries(FrameKind::OPEN, self.live.open_entries(), |unread| complete &= !unread.may_predate(before));
        if complete && self.live.status()[status::at::UNTRACKED].load(Relaxed) == 0 {
            self.words(FrameKind::OPEN_COMPLETE, [before.0]);
        }
    }

    /// Copies the observations that `is_wanted` picks by their topic, index and state.
    pub fn observed(&mut self, mut is_wanted: impl FnMut(Topic, usize, State) -> bool) {
        let mut used = 0;
        for topic in Topic::ALL {
            for (index, entry) in self.live.observed(topic).entries().enumerate() {
                self.make_room(FrameKind::OBSERVED, &mut used, 1 + entry.room());
                let state = (0..3).find_map(|_| entry.read(&mut self.scratch[used + 1..]));
                if let Some(state) = state.filter(|&state| state.words() > 0 && is_wanted(topic, index, state)) {
                    self.scratch[used] = observed::lead(topic, state.words()).to_le_bytes();
                    used += 1 + state.words();
                }
            }
        }
        self.make_room(FrameKind::OBSERVED, &mut used, SCRATCH_WORDS);
    }

    /// Copies the entries that are in use, and gives `unread` those that were being written.
    fn entries<'e>(
        &mut self,
        kind: FrameKind,
        entries: impl Iterator<Item = Entry<'e>>,
        mut unread: impl FnMut(Entry<'e>),
    ) {
        let mut used = 0;
        for entry in entries {
            self.make_room(kind, &mut used, entry.0.len());
            match (0..3).find_map(|_| entry.read(&mut self.scratch[used..])) {
                Some(words) => used += words,
                None => unread(entry),
            }
        }
        self.make_room(kind, &mut used, SCRATCH_WORDS);
    }

    /// Gives the sink the `used` words of scratch space, if `needed` more would not fit.
    fn make_room(&mut self, kind: FrameKind, used: &mut usize, needed: usize) {
        if *used + needed > SCRATCH_WORDS {
            self.sink.frame(kind, &self.scratch[..std::mem::take(used)]);
        }
    }
}
