//! The tables of sightings and stacks, and what they keep when they are full.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::Live;
use aftertrace_core::sys::memory::commit_pages;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::observed::sighting::{self, occasion};
use aftertrace_core::wire::observed::{ABSENT, SKIPPED_STACKS, Topic};

use super::frames::Frames;

/// How many entries at the start of both tables are for threads that fail.
pub(super) fn reserved_entries(live: Live<'_>) -> usize {
    (live.observed(Topic::Stacks).capacity() / 4).min(20)
}

pub(super) fn count_skipped(live: Live<'_>) {
    live.observed(Topic::Gaps).get(0).map(|entry| entry.word(SKIPPED_STACKS).fetch_add(1, Relaxed));
}

/// The payload of a sighting.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sighting {
    pub(super) occasion: u64,
    pub(super) tid: u64,
    pub(super) since: Ticks,
    pub(super) until: Ticks,
    pub(super) stack: u64,
    pub(super) object: Option<u64>,
    pub(super) name: [u64; 2],
    pub(super) call: [u64; 2],
}

impl Sighting {
    /// A thread that is blocked at `ticks`, of which nothing else is known.
    pub(super) fn new(tid: u64, name: [u64; 2], ticks: Ticks) -> Sighting {
        Sighting {
            occasion: occasion::BLOCKED,
            tid,
            since: ticks,
            until: ticks,
            stack: 0,
            object: None,
            name,
            call: [0; 2],
        }
    }

    pub(super) fn encode(&self) -> [u64; sighting::WORDS] {
        let Sighting { occasion, tid, since, until, stack, object, name, call } = *self;
        [occasion, tid, since.0, until.0, stack, object.unwrap_or(ABSENT), name[0], name[1], call[0], call[1]]
    }

    /// A wait is worth less the shorter it was, and the longer ago.
    fn worth(&self, now: Ticks) -> u128 {
        (u128::from(self.until.0.saturating_sub(self.since.0)) << 32)
            / (u128::from(now.0.saturating_sub(self.until.0)) + 1)
    }
}

/// The place of a wait in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WaitIndex(usize);

/// The writing end of the entries for blocked threads. A wait that still lasts is never replaced, nor is its stack.
pub(super) struct WaitTable {
    live: Live<'static>,
    reserved: usize,
    /// A copy of the entries.
    waits: Vec<Sighting>,
    /// The place of each stack, by its key.
    stacks: HashMap<u64, usize>,
}

impl WaitTable {
    pub(super) fn new(live: Live<'static>) -> WaitTable {
        WaitTable { live, reserved: reserved_entries(live), waits: Vec::new(), stacks: HashMap::new() }
    }

    /// Stores a wait, unless all entries are of waits that still last.
    pub(super) fn add(&mut self, mut wait: Sighting, frames: Option<&Frames>) -> Option<WaitIndex> {
        let index = if self.waits.len() < self.room(Topic::Sightings) {
            self.waits.push(wait);
            self.waits.len() - 1
        } else {
            let ended = self.waits.iter().enumerate().filter(|(_, it)| it.occasion == occasion::WAS_BLOCKED);
            ended.min_by_key(|(_, it)| it.worth(wait.until))?.0
        };
        if let Some(frames) = frames {
            wait.stack = self.add_stack(frames, wait.until).unwrap_or_else(|| {
                count_skipped(self.live);
                0
            });
        }
        self.waits[index] = wait;
        self.store(Topic::Sightings, index, wait.encode()).then_some(WaitIndex(index)).or_else(|| {
            self.waits[index].occasion = occasion::WAS_BLOCKED;
            None
        })
    }

    fn add_stack(&mut self, frames: &Frames, now: Ticks) -> Option<u64> {
        let key = frames.key();
        if self.stacks.contains_key(&key) {
            return Some(key);
        }
        let index = if self.stacks.len() < self.room(Topic::Stacks) {
            self.stacks.len()
        } else {
            let mut worths: HashMap<u64, u128> = self.stacks.keys().map(|&key| (key, 0)).collect();
            for wait in &self.waits {
                let own = if wait.occasion == occasion::BLOCKED { u128::MAX } else { wait.worth(now) };
                worths.entry(wait.stack).and_modify(|worth| *worth = own.max(*worth));
            }
            let (replaced, _) =
                worths.into_iter().filter(|&(_, worth)| worth < u128::MAX).min_by_key(|&(_, worth)| worth)?;
            self.stacks.remove(&replaced)?
        };
        self.store(Topic::Stacks, index, frames.encode()).then(|| self.stacks.insert(key, index))?;
        Some(key)
    }

    /// Notes that a wait still lasted at `until`.
    pub(super) fn extend(&mut self, WaitIndex(index): WaitIndex, until: Ticks) {
        self.waits[index].until = until;
        let entry = self.live.observed(Topic::Sightings).get(self.reserved + index);
        entry.inspect(|entry| entry.word(sighting::UNTIL).store(until.0, Relaxed));
    }

    pub(super) fn end(&mut self, WaitIndex(index): WaitIndex) {
        self.waits[index].occasion = occasion::WAS_BLOCKED;
        self.store(Topic::Sightings, index, self.waits[index].encode());
    }

    fn room(&self, topic: Topic) -> usize {
        self.live.observed(topic).capacity().saturating_sub(self.reserved)
    }

    fn store(&self, topic: Topic, index: usize, words: impl IntoIterator<Item = u64>) -> bool {
        self.live.observed(topic).entry(self.reserved + index, commit_pages).is_some_and(|entry| entry.write(words))
    }
}
