//! How recording threads hand entries of the long history to the maintenance thread, which decides what stays.
//!
//! An entry is in the live file from the moment it is filled, so it survives a kill whether or not it has been collected.

use std::num::NonZeroU32;

use crate::atomic::AtomicU32;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};

/// Counts the entries, and lists those that are new.
pub(crate) struct HistoryIntake {
    /// How many entries are neither taken nor promised.
    free: AtomicU32,
    /// For each remainder of a site's id, how many of its entries have not been collected.
    uncollected: Box<[AtomicU32]>,
    /// The newest entry that has not been collected, or 0.
    newest: AtomicU32,
    /// For each entry, the one that was added before it.
    earlier: Box<[AtomicU32]>,
}

impl HistoryIntake {
    pub(super) fn new(entries: usize, site_counters: usize) -> HistoryIntake {
        let zeros = |count| (0..count).map(|_| AtomicU32::new(0)).collect();
        let (free, newest) = (AtomicU32::new(entries as u32), AtomicU32::new(0));
        HistoryIntake { free, uncollected: zeros(site_counters), newest, earlier: zeros(entries) }
    }

    /// Promises `site` an entry, and says how many are left. Between two collections a site gets no more entries than it
    /// leaves for the others, so a flood from one site cannot shut them out.
    pub(super) fn admit(&self, site: u32) -> Option<u32> {
        let own = self.uncollected(site);
        let take = |free: u32| (free > own.load(Relaxed)).then(|| free - 1);
        // Acquire: pairs with the release in `note_freed`, so that the table has the entry that is promised.
        let free = self.free.fetch_update(Acquire, Relaxed, take).ok()?;
        own.fetch_add(1, Relaxed);
        Some(free - 1)
    }

    /// Lists an entry that has been filled.
    pub(super) fn add(&self, entry: NonZeroU32) {
        // Release: pairs with the acquire in `collect`.
        let _always = self.newest.fetch_update(Release, Relaxed, |newest| {
            self.earlier[entry.get() as usize - 1].store(newest, Relaxed);
            Some(entry.get())
        });
    }

    /// Gives `take` each new entry, and lets it say the entry's site. For one thread at a time.
    pub(crate) fn collect(&self, mut take: impl FnMut(NonZeroU32) -> u32) {
        // Acquire: pairs with the release in `add`.
        let mut next = self.newest.swap(0, Acquire);
        for _ in 0..self.earlier.len() {
            let Some(entry) = NonZeroU32::new(next) else { return };
            next = self.earlier[entry.get() as usize - 1].load(Relaxed);
            self.note_collected(take(entry));
        }
    }

    /// Notes that an entry which `site` was promised no longer waits.
    pub(super) fn note_collected(&self, site: u32) {
        // The site comes from the live file, which may have been emptied.
        let _may_be_wrong = self.uncollected(site).fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    /// Notes that an entry has gone back to the table.
    pub(crate) fn note_freed(&self) {
        // Release: pairs with the acquire in `admit`.
        self.free.fetch_add(1, Release);
    }

    fn uncollected(&self, site: u32) -> &AtomicU32 {
        &self.uncollected[site as usize % self.uncollected.len()]
    }
}
