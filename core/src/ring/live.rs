//! A view of a live file's words: its header, and where its tables are.

use std::fmt;

use super::chunk::Chunk;
use super::entry_table::{Entry, EntryTable};
use super::filter_mailbox::FilterMailbox;
use super::observed_table::ObservedTable;
use super::open_table::OpenTable;
use super::pool::{Pool, RingIndex};
use super::site_table::SiteTable;
use super::words::store_all;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};
use crate::wire::ThreadNumber;
use crate::wire::chunk::{DROP_CAUSES, Dropped, Drops};
use crate::wire::live::{self, HEADER_WORDS, LiveLayout, Table, at, thread};
use crate::wire::observed::{GAP_BITS, Gap, Topic};
use crate::wire::status::{self, EndingBlock, SyncPoint, cause};

/// A live file, of this process or another. Nothing in it is trusted.
#[derive(Clone, Copy)]
pub struct Live<'a> {
    words: &'a [AtomicU64],
    layout: LiveLayout,
}

/// Why some words are not a live file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotLive {
    NoHeader,
    Version(u64),
    Layout,
}

impl fmt::Display for NotLive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NotLive::NoHeader => f.write_str("its header is missing or cut short"),
            NotLive::Version(version) => write!(f, "it has version {version}, which needs a newer aftertrace"),
            NotLive::Layout => f.write_str("its header gives impossible sizes for its tables"),
        }
    }
}

impl<'a> Live<'a> {
    /// Writes the header into words that are all 0.
    pub fn create(words: &'a [AtomicU64], layout: LiveLayout) -> Live<'a> {
        store_all(words, [u64::from_le_bytes(live::MAGIC), live::VERSION]);
        layout.encode().for_each(|(at, word)| words[at].store(word, Relaxed));
        Live { words, layout }
    }

    /// Checks the header. The tables may be cut short.
    pub fn open(words: &'a [AtomicU64]) -> Result<Live<'a>, NotLive> {
        let header = words.get(..HEADER_WORDS).ok_or(NotLive::NoHeader)?;
        let word = |index: usize| header[index].load(Relaxed);
        match (word(at::MAGIC).to_le_bytes(), word(at::VERSION)) {
            (live::MAGIC, 1..=live::VERSION) => {
                Ok(Live { words, layout: LiveLayout::decode(word).ok_or(NotLive::Layout)? })
            }
            (live::MAGIC, version) => Err(NotLive::Version(version)),
            _ => Err(NotLive::NoHeader),
        }
    }

    /// How many chunks the pool can have.
    pub fn chunk_capacity(&self) -> usize {
        self.layout.chunks.count
    }

    /// Whether the header is still there. It is gone once the file has been emptied under its process.
    pub fn is_intact(&self) -> bool {
        self.words[at::MAGIC].load(Relaxed).to_le_bytes() == live::MAGIC
    }

    /// Whether the words end before the tables do.
    pub fn is_cut(&self) -> bool {
        let used = Table { count: self.count(at::CHUNKS_USED).min(self.layout.chunks.count), ..self.layout.chunks };
        used.range().is_none_or(|used| used.end > self.words.len())
    }

    pub fn header(&self) -> &'a [AtomicU64] {
        &self.words[..HEADER_WORDS]
    }

    pub fn status(&self) -> &'a [AtomicU64] {
        &self.words[at::STATUS..][..status::WORDS]
    }

    pub fn filter_mailbox(&self) -> FilterMailbox<'a> {
        FilterMailbox::new(&self.words[at::FILTER_MAILBOX..])
    }

    fn table(&self, table: Table) -> &'a [AtomicU64] {
        let range = table.range().unwrap_or(0..0);
        self.words.get(range.start..range.end.min(self.words.len())).unwrap_or(&[])
    }

    fn count(&self, at: usize) -> usize {
        self.words[at].load(Relaxed) as usize
    }

    pub fn pool(&self) -> Pool<'a> {
        let LiveLayout { chunks, threads, .. } = self.layout;
        Pool::new(self.table(chunks), chunks.stride, &self.words[at::CHUNKS_USED], threads.count)
    }

    pub fn site_table(&self, first_id: u32) -> SiteTable<'a> {
        SiteTable::new(self.sites(), first_id)
    }

    pub fn open_table(&self) -> OpenTable<'a> {
        let LiveLayout { open, small_open, .. } = self.layout;
        OpenTable::new(self.entry_table(open, at::OPEN_USED), self.entry_table(small_open, at::SMALL_OPEN_USED))
    }

    pub fn history_table(&self) -> EntryTable<'a> {
        self.entry_table(self.layout.history, at::HISTORY_USED)
    }

    #[inline]
    pub fn observed(&self, topic: Topic) -> ObservedTable<'a> {
        let table = self.layout.observed[topic as usize];
        ObservedTable::new(self.table(table), table.stride, &self.words[at::OBSERVED + 2 * topic as usize + 1])
    }

    /// Notes why some observations are missing.
    pub fn note_gap(&self, gap: Gap) {
        let bits = self.observed(Topic::Gaps).get(0).map(|entry| entry.word(GAP_BITS));
        bits.filter(|bits| bits.load(Relaxed) & gap.bit() == 0).map(|bits| bits.fetch_or(gap.bit(), Relaxed));
    }

    fn entry_table(&self, table: Table, used: usize) -> EntryTable<'a> {
        EntryTable::new(self.table(table), table.stride, &self.words[used])
    }

    /// The chunks that have ever been used.
    pub fn chunks(&self) -> impl Iterator<Item = Chunk<'a>> + use<'a> {
        let chunks = self.table(self.layout.chunks).chunks(self.layout.chunks.stride);
        chunks.take(self.count(at::CHUNKS_USED)).map(Chunk)
    }

    pub(super) fn sites(&self) -> &'a [AtomicU64] {
        self.table(self.layout.sites)
    }

    /// The entries of the open table that have ever been used.
    pub fn open_entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        let small = self.entries(self.layout.small_open, at::SMALL_OPEN_USED);
        self.entries(self.layout.open, at::OPEN_USED).chain(small)
    }

    pub(super) fn history_entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.entries(self.layout.history, at::HISTORY_USED)
    }

    fn entries(&self, table: Table, used: usize) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.table(table).chunks_exact(table.stride).take(self.count(used)).map(Entry)
    }

    pub(super) fn thread_slots(&self) -> impl Iterator<Item = ThreadSlot<'a>> + use<'a> {
        self.table(self.layout.threads).chunks_exact(self.layout.threads.stride).map(ThreadSlot)
    }

    pub fn thread_slot(&self, ring: RingIndex) -> Option<ThreadSlot<'a>> {
        self.table(self.layout.threads).chunks_exact(self.layout.threads.stride).nth(ring.0 as usize).map(ThreadSlot)
    }

    /// The number of the running thread with this id, if it has recorded.
    pub fn thread_with_tid(&self, tid: u64) -> Option<ThreadNumber> {
        let slot = self.thread_slots().find(|slot| slot.0[thread::TID].load(Relaxed) == tid)?;
        Some(slot.0[thread::NUMBER].load(Relaxed)).filter(|&number| number != 0).map(ThreadNumber)
    }

    /// Takes a free slot for a thread, which comes with the ring of the same index.
    pub fn claim_thread(
        &self,
        tid: u64,
        next_number: impl Fn() -> ThreadNumber,
    ) -> Option<(RingIndex, ThreadSlot<'a>, ThreadNumber)> {
        let mut free = (0..).zip(self.thread_slots()).filter(|(_, slot)| slot.0[thread::NUMBER].load(Relaxed) == 0);
        let first = free.next()?;
        let number = next_number();
        // Acquire: pairs with the release in `retire_thread`, after which the slot and its ring are clear.
        let claim =
            |slot: ThreadSlot<'_>| slot.0[thread::NUMBER].compare_exchange(0, number.0, Acquire, Relaxed).is_ok();
        let (index, slot) = std::iter::once(first).chain(free).find(|&(_, slot)| claim(slot))?;
        // Release: pairs with the acquire fence in `Snapshot::status`, which must not take this thread's words for the
        // last one's.
        fence(Release);
        slot.0[thread::TID].store(tid, Relaxed);
        Some((RingIndex(index), slot, number))
    }

    /// Frees the slot of a thread whose ring is empty, and adds what it wrote and dropped to the totals. Its signal
    /// handlers must have stopped using the slot.
    pub fn retire_thread(&self, slot: ThreadSlot<'_>, records: u64) {
        let drops = slot.drops();
        for (counter, _) in slot.0[thread::DROPS..].iter().zip(drops).filter(|&(_, count)| count != 0) {
            counter.store(0, Relaxed);
        }
        slot.0[thread::TID].store(0, Relaxed);
        // Release: pairs with the acquires of the number in `claim_thread` and `Snapshot::status`.
        slot.0[thread::NUMBER].store(0, Release);
        let totals = &self.status()[status::at::RETIRED_RECORDS..];
        for (total, count) in totals.iter().zip([records].into_iter().chain(drops)).filter(|&(_, count)| count != 0) {
            // Release: pairs with the acquire fence in `Snapshot::status`. A thread in the totals is not in the table.
            total.fetch_add(count, Release);
        }
    }

    /// Counts records that a thread without a slot could not write.
    pub fn count_dropped(&self, cause: Dropped, records: u64) {
        self.status()[status::at::RETIRED_DROPS + cause as usize].fetch_add(records, Relaxed);
    }

    /// Stores the latest sync point. For one thread at a time.
    pub fn heartbeat(&self, now: SyncPoint) {
        let beats = self.words[at::HEARTBEATS].load(Relaxed) + 1;
        // Release: pairs with the acquire fence in `last_heartbeat`.
        fence(Release);
        store_all(self.sync_point(beats), now.encode());
        // Release: pairs with the acquire load in `last_heartbeat`.
        self.words[at::HEARTBEATS].store(beats, Release);
    }

    /// The latest sync point, unless there is none or it keeps changing.
    pub fn last_heartbeat(&self) -> Option<SyncPoint> {
        (0..4).find_map(|_| {
            // Acquire: pairs with the release store in `heartbeat`.
            let beats = self.words[at::HEARTBEATS].load(Acquire);
            let point = SyncPoint::decode(|index| self.sync_point(beats)[index].load(Relaxed));
            // Acquire: pairs with the release fence in `heartbeat`.
            fence(Acquire);
            (beats != 0 && self.words[at::HEARTBEATS].load(Relaxed) == beats).then_some(point)
        })
    }

    fn sync_point(&self, beats: u64) -> &'a [AtomicU64] {
        &self.words[at::HEARTBEATS + 1 + (beats % 2) as usize * SyncPoint::WORDS..][..SyncPoint::WORDS]
    }

    /// Stores how the process ends. For one thread at a time.
    pub fn set_ending(&self, ending: &EndingBlock<&str>) {
        let block = &self.words[at::ENDING..][..status::ENDING_WORDS];
        block[0].store(cause::UNRECORDED, Relaxed);
        store_all(&block[1..], ending.encode().skip(1));
        // Release: pairs with the acquire in `ending`.
        block[0].store(ending.cause, Release);
    }

    /// The ending block, if one is stored.
    pub fn ending(&self) -> Option<&'a [AtomicU64]> {
        let block = &self.words[at::ENDING..][..status::ENDING_WORDS];
        // Acquire: pairs with the release in `set_ending`.
        (block[0].load(Acquire) != cause::UNRECORDED).then_some(block)
    }
}

/// An entry of the thread table.
#[derive(Clone, Copy)]
pub struct ThreadSlot<'a>(pub(super) &'a [AtomicU64]);

impl ThreadSlot<'_> {
    /// Counts records that the slot's thread could not write. Its signal handlers may do so at any time.
    pub fn count_dropped(self, cause: Dropped, records: u64) {
        self.0[thread::DROPS + cause as usize].fetch_add(records, Relaxed);
    }

    #[inline]
    pub fn drops(self) -> Drops {
        std::array::from_fn::<_, DROP_CAUSES, _>(|cause| self.0[thread::DROPS + cause].load(Relaxed))
    }
}
