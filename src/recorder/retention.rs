//! Which entries of the long history stay when it is full.
//!
//! The site with the most entries gives one up. Of its events that is the oldest, and of its calls the shortest.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aftertrace_core::wire::history::at;

use crate::capture::shared::Shared;

/// One in this many entries stays free for what comes between two collections.
const RESERVE_SHARE: usize = 4;
/// A call that is twice as slow as another outlasts it by this long. Otherwise a program that has run for weeks would
/// keep only its all-time records.
const HALF_LIFE: Duration = Duration::from_secs(3600);

/// An entry with its worth. The least is the first to go.
type Ranked = Reverse<(u64, NonZeroU32)>;

/// The entries in use, by site.
#[derive(Default)]
pub(super) struct Retention {
    sites: HashMap<u32, BinaryHeap<Ranked>>,
    /// Each site with its count of entries.
    by_count: BTreeSet<(usize, u32)>,
    count: usize,
    /// How many events there have been.
    events: u64,
}

impl Retention {
    /// Takes in the new entries, and frees as many as the reserve needs. `uptime` is how long the recording has run.
    pub(super) fn maintain(&mut self, shared: &Shared, uptime: Duration) {
        let mut new = Vec::new();
        shared.history_intake.collect(|entry| {
            let word = |at: usize| shared.history.entry(entry).record()[at].load(Relaxed);
            new.push((word(at::SITE) as u32, word(at::DURATION), entry));
            word(at::SITE) as u32
        });
        new.into_iter().rev().for_each(|(site, nanoseconds, entry)| self.add(site, nanoseconds, uptime, entry));
        let capacity = shared.history.capacity();
        while let Some(entry) = self.evict_beyond(capacity - capacity / RESERVE_SHARE) {
            shared.history.entry(entry).clear();
            shared.history.release(entry);
            shared.history_intake.note_freed();
        }
    }

    /// `nanoseconds` is 0 for an event.
    fn add(&mut self, site: u32, nanoseconds: u64, uptime: Duration, entry: NonZeroU32) {
        self.events += u64::from(nanoseconds == 0);
        let doublings = (nanoseconds as f64).log2() + uptime.div_duration_f64(HALF_LIFE);
        let worth = if nanoseconds == 0 { self.events } else { (doublings * 1e9) as u64 };
        let entries = self.sites.entry(site).or_default();
        self.by_count.remove(&(entries.len(), site));
        entries.push(Reverse((worth, entry)));
        self.by_count.insert((entries.len(), site));
        self.count += 1;
    }

    fn evict_beyond(&mut self, most: usize) -> Option<NonZeroU32> {
        if self.count <= most {
            return None;
        }
        let (count, site) = self.by_count.pop_last()?;
        let entries = self.sites.get_mut(&site)?;
        let Reverse((_, entry)) = entries.pop()?;
        if count > 1 {
            entries.shrink_to(2 * count);
            self.by_count.insert((count - 1, site));
        } else {
            self.sites.remove(&site);
        }
        self.count -= 1;
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers, from 1, of the records that stay among `most`. Each has its site, milliseconds and hour.
    fn survivors(records: &[(u32, u64, u64)], most: usize) -> Vec<u32> {
        let (mut retention, mut staying) = (Retention::default(), BTreeSet::new());
        for (number, &(site, milliseconds, hour)) in (1..).zip(records) {
            retention.add(site, milliseconds * 1_000_000, HALF_LIFE * hour as u32, NonZeroU32::new(number).unwrap());
            staying.insert(number);
            retention.evict_beyond(most).map(|entry| staying.remove(&entry.get()));
        }
        staying.into_iter().collect()
    }

    #[test]
    fn a_noisy_site_loses_its_own_oldest_events() {
        let records = Vec::from_iter([(1, 0, 0)].into_iter().chain([(2, 0, 0); 100]));
        assert_eq!(survivors(&records, 4), [1, 99, 100, 101]);
    }

    #[test]
    fn the_slowest_calls_stay_until_they_are_much_older() {
        assert_eq!(survivors(&[(1, 50, 0), (1, 11, 0), (1, 900, 0), (1, 12, 0), (1, 49, 0)], 2), [1, 3]);
        assert_eq!(survivors(&[(1, 50, 0), (1, 900, 0), (1, 20, 1)], 2), [1, 2]);
        assert_eq!(survivors(&[(1, 50, 0), (1, 900, 0), (1, 20, 2)], 2), [2, 3]);
    }
}
