//! The pool of chunks, and which one a thread gets next.
//!
//! A thread owns only its current chunk. Sealed ones go to whoever needs one, in an order that keeps a busy thread
//! from erasing a quiet one.

use std::iter::once_with;

use crossbeam_utils::CachePadded;

use super::chunk::{Chunk, ChunkIndex};
use super::queue::{Refusal, RetiredQueue, Ring};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64};

/// How many other chunks' owners a claim looks at, to learn whether some ring is longer than its own.
const SAMPLES: usize = 3;
/// How often a claim with no other way out goes for the longest ring, which others may empty first.
const TRIES: usize = 3;
/// Ended threads keep this fraction of the pool for their last chunks, and as much again for earlier ones.
const RETIRED_SHARE: usize = 16;

/// A ring's place in the pool, which is also its thread's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingIndex(pub u32);

/// Which sealed chunks a claim may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    Any,
    /// Only those that the writer thread has saved.
    Saved,
}

/// The chunks, and the bookkeeping that only the recording process needs.
pub struct Pool<'a> {
    words: &'a [AtomicU64],
    stride: usize,
    /// How many chunks have ever been used.
    used: &'a AtomicU64,
    /// Each is written at every chunk switch of its thread, so no two share a cache line.
    rings: Box<[CachePadded<Ring>]>,
    /// How many rings have a current chunk.
    running: AtomicU32,
    /// No ring from this one on has ever had a chunk.
    rings_used: AtomicU32,
    links: Box<[AtomicU32]>,
    /// The ring that each chunk was last in: a hint.
    owners: Box<[AtomicU32]>,
    /// The lap of each chunk that was last saved whole.
    saved: Box<[AtomicU32]>,
    retired_earlier: RetiredQueue,
    retired_last: RetiredQueue,
}

impl<'a> Pool<'a> {
    pub fn new(words: &'a [AtomicU64], stride: usize, used: &'a AtomicU64, rings: usize) -> Pool<'a> {
        let chunks = words.len() / stride;
        let per_chunk = || (0..chunks).map(|_| AtomicU32::new(0)).collect();
        Pool {
            words,
            stride,
            used,
            rings: (0..rings).map(|_| Ring::new().into()).collect(),
            running: AtomicU32::new(0),
            rings_used: AtomicU32::new(0),
            links: per_chunk(),
            owners: per_chunk(),
            saved: per_chunk(),
            retired_earlier: RetiredQueue::new(chunks),
            retired_last: RetiredQueue::new(chunks),
        }
    }

    pub fn capacity(&self) -> usize {
        self.links.len()
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed) as usize
    }

    /// How many rings have a current chunk.
    pub fn running(&self) -> usize {
        self.running.load(Relaxed) as usize
    }

    /// The chunk that has been used and has a word at `address`, and the place of that word in it.
    pub fn find_address(&self, address: usize) -> Option<(Chunk<'a>, usize)> {
        let word = address.checked_sub(self.words.as_ptr().addr())? / size_of::<AtomicU64>();
        let chunk = Some(word / self.stride).filter(|&chunk| chunk < self.used().min(self.capacity()))?;
        Some((self.chunk(ChunkIndex(chunk as u32)), word % self.stride))
    }

    /// The words of a run of chunks.
    #[inline]
    pub fn words(&self, chunks: std::ops::Range<usize>) -> &'a [AtomicU64] {
        &self.words[chunks.start * self.stride..chunks.end * self.stride]
    }

    #[inline]
    pub fn chunk(&self, chunk: ChunkIndex) -> Chunk<'a> {
        Chunk(self.words(chunk.index()..chunk.index() + 1))
    }

    /// Claims a chunk that has never been used, among the first `committed`.
    #[inline]
    pub fn claim_fresh(&self, committed: usize) -> Option<ChunkIndex> {
        // Relaxed: a fresh chunk holds nothing to be seen.
        let claimed = self.used.fetch_update(Relaxed, Relaxed, |used| (used < committed as u64).then_some(used + 1));
        claimed.ok().map(|index| ChunkIndex(index as u32))
    }

    /// Claims a sealed chunk for `ring`. It tries, in order: the chunks of ended threads beyond their quota; the oldest
    /// chunk of the longest ring, if that evens the two rings out; the ring's own oldest chunk; and any chunk. `seed`
    /// varies which rings are sampled.
    pub fn claim_sealed(&self, ring: RingIndex, reuse: Reuse, seed: u64) -> Result<ChunkIndex, Refusal> {
        let reusable = |chunk: ChunkIndex| {
            // Acquire: pairs with the release in `mark_saved`, so that the copy is over before the chunk changes.
            reuse == Reuse::Any || self.saved[chunk.index()].load(Acquire) == self.chunk(chunk).commit().lap()
        };
        let own = &self.rings[ring.0 as usize];
        let (used, own_len) = (self.used().max(1), own.len());
        let retired = [&self.retired_earlier, &self.retired_last].into_iter();
        let over_quota = retired.clone().filter(|queue| queue.len() > (used / RETIRED_SHARE).max(1) as u64);
        // Sampling by chunk finds a ring the more often the longer it is.
        let sampled = (0..SAMPLES as u64).map(|sample| {
            let scattered = seed.wrapping_mul(SAMPLES as u64).wrapping_add(sample).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            &self.rings[self.owners[(scattered >> 32) as usize % used].load(Relaxed) as usize]
        });
        let is_longer = |other: &&CachePadded<Ring>| other.len() > own_len + 1;
        // The samples only decide whether to search. Taking chunks from a sampled ring would wear down a quiet ring beside a far longer one.
        let longest = || self.rings.iter().take(self.rings_used.load(Relaxed) as usize).max_by_key(|ring| ring.len());
        let uneven = || own_len == 0 || sampled.into_iter().any(|other| is_longer(&other));
        let longer = once_with(|| uneven().then(longest)?.filter(is_longer)).flatten();
        let pop = |ring: &CachePadded<Ring>| ring.pop(&self.links, reusable);
        let fair = over_quota.map(|queue| queue.pop(reusable)).chain(longer.chain([own]).map(pop));
        let any = once_with(|| self.retired_earlier.pop(reusable))
            .chain((0..TRIES).filter_map(|_| longest()).map(pop))
            .chain(once_with(|| self.retired_last.pop(reusable)));
        let claimed = match first_claimed(fair) {
            Err(Refusal::Exhausted) => first_claimed(any),
            claimed => claimed,
        };
        // A thread that is between chunks holds two, so a thread that may wait retries rather than lose records.
        let in_transit = || reuse == Reuse::Saved && self.running() < self.used();
        claimed.map_err(|refusal| if in_transit() { Refusal::Unsaved } else { refusal })
    }

    /// Makes `next` the ring's current chunk. `sealed`, which was, may be claimed from now on.
    #[inline]
    pub fn advance(&self, ring: RingIndex, sealed: Option<ChunkIndex>, next: ChunkIndex) {
        if sealed.is_none() {
            self.running.fetch_add(1, Relaxed);
            self.rings_used.fetch_max(ring.0 + 1, Relaxed);
        }
        self.owners[next.index()].store(ring.0, Relaxed);
        self.rings[ring.0 as usize].push(&self.links, sealed, next);
    }

    /// Empties the ring of a thread that ends with `last`, which it has sealed.
    pub fn retire(&self, ring: RingIndex, last: ChunkIndex) {
        self.running.fetch_sub(1, Relaxed);
        while let Ok(earlier) = self.rings[ring.0 as usize].pop(&self.links, |_| true) {
            self.retired_earlier.push(earlier);
        }
        self.retired_last.push(last);
    }

    /// Notes that all of this lap of a sealed chunk has been copied.
    pub fn mark_saved(&self, chunk: ChunkIndex, lap: u32) {
        // Release: pairs with the acquire in `claim_sealed`.
        self.saved[chunk.index()].store(lap, Release);
    }
}

/// Makes the attempts in turn until one succeeds.
fn first_claimed(attempts: impl Iterator<Item = Result<ChunkIndex, Refusal>>) -> Result<ChunkIndex, Refusal> {
    let mut refusal = Refusal::Exhausted;
    for attempt in attempts {
        match attempt {
            Ok(chunk) => return Ok(chunk),
            Err(Refusal::Unsaved) => refusal = Refusal::Unsaved,
            Err(Refusal::Exhausted) => {}
        }
    }
    Err(refusal)
}
