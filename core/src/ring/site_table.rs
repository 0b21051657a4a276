//! The table of sites: entries of any length, added by any thread, never changed.

use super::words::store_all;
use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::wire::site::{Lead, MAX_SITES};

/// The adding end of the site table.
pub struct SiteTable<'a> {
    words: &'a [AtomicU64],
    /// An entry's place (high half) and id (low half), at or before the end of the table.
    tail: AtomicU64,
}

impl<'a> SiteTable<'a> {
    /// An empty table, whose first word has memory behind it.
    pub fn new(words: &'a [AtomicU64], first_id: u32) -> SiteTable<'a> {
        SiteTable { words, tail: AtomicU64::new(first_id.into()) }
    }

    /// The id of the next entry, unless one is being added.
    pub fn next_id(&self) -> u32 {
        self.tail.load(Relaxed) as u32
    }

    /// How many words the table has.
    pub fn capacity(&self) -> usize {
        self.words.len()
    }

    /// Where the entry with this id starts. It takes time linear in the table.
    pub fn place_of(&self, id: u32) -> Option<usize> {
        entries(self.words, 0).find_map(|(entry, after)| {
            entry.filter(|entry| Lead(entry[0].load(Relaxed)).id() == id).map(|entry| after - entry.len())
        })
    }

    /// The entry that starts at `place`, if it is complete.
    pub fn entry_at(&self, place: usize) -> Option<&'a [AtomicU64]> {
        entries(self.words, place).next()?.0
    }

    /// Adds an entry of `body_words` words and gives its id. `commit_pages` puts memory behind words before they are touched.
    pub fn add(
        &self,
        body_words: usize,
        body: impl Iterator<Item = u64>,
        commit_pages: impl Fn(&[AtomicU64]) -> bool,
    ) -> Option<u32> {
        // Acquire: pairs with the release below. Whoever sees this entry must see the first words of all earlier ones.
        let tail = self.tail.load(Acquire);
        let (mut place, mut id) = ((tail >> 32) as usize, tail as u32);
        loop {
            // One more word is committed, for the zero that ends the table.
            let room =
                self.words.get(place..place + body_words + 2).filter(|room| id < MAX_SITES && commit_pages(room))?;
            let lead = Lead::pending(id, 1 + body_words);
            // The entry's first word claims the room and gives its length, so a thread that stops here hides no later entry.
            let taken = room[0].compare_exchange(0, lead.0, Relaxed, Relaxed).err();
            (place, id) = (place + taken.map_or(lead, Lead).words(), id + 1);
            if taken.is_none() {
                // Release: pairs with the acquire above.
                self.tail.fetch_max((place as u64) << 32 | u64::from(id), Release);
                store_all(&room[1..=body_words], body);
                // Release: pairs with the acquire in `entries`.
                room[0].store(lead.ready().0, Release);
                return Some(lead.id());
            }
        }
    }
}

/// Each entry of a table from `place` on, with the place after it. An entry that is still being written is `None`.
pub(super) fn entries(table: &[AtomicU64], mut place: usize) -> impl Iterator<Item = (Option<&[AtomicU64]>, usize)> {
    std::iter::from_fn(move || {
        // Acquire: pairs with the release in `SiteTable::add`.
        let lead = Lead(table.get(place)?.load(Acquire));
        let entry = table.get(place..place + lead.words()).filter(|entry| !entry.is_empty())?;
        place += entry.len();
        Some((lead.is_ready().then_some(entry), place))
    })
}
