//! Who gets which chunk next.
//!
//! A thread owns only its current chunk. Sealed ones go to whoever needs one, in an order that keeps a busy thread
//! from erasing a quiet one.

use super::chunk::Chunk;
use super::queue::{Graveyard, Ring};
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicU32, AtomicU64};

/// How many other chunks' owners a claim looks at, to find a ring longer than its own.
const SAMPLES: usize = 3;
/// Ended threads keep this fraction of the pool for their last chunks, and as much again for earlier ones.
const DEAD_SHARE: usize = 16;

/// A chunk's place in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChunkIndex(pub(crate) u32);

impl ChunkIndex {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A ring's place in the pool, which is also its thread's slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingIndex(pub(crate) u32);

/// Which sealed chunks a claim may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reuse {
    Any,
    /// Only those that the writer thread has saved.
    Saved,
}

/// Why a claim got no chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// Every chunk is some thread's current one.
    Exhausted,
    /// There is one, once the writer thread has saved it.
    Unsaved,
}

/// The chunks, and the bookkeeping that no reader needs.
pub(crate) struct Pool<'a> {
    words: &'a [AtomicU64],
    stride: usize,
    /// How many chunks have ever been used.
    used: &'a AtomicU64,
    rings: Box<[Ring]>,
    links: Box<[AtomicU32]>,
    /// The ring that each chunk was last in: a hint.
    owners: Box<[AtomicU32]>,
    /// The lap of each chunk that was last saved whole.
    saved: Box<[AtomicU32]>,
    dead_earlier: Graveyard,
    dead_last: Graveyard,
}

impl<'a> Pool<'a> {
    pub(crate) fn new(words: &'a [AtomicU64], stride: usize, used: &'a AtomicU64, rings: usize) -> Pool<'a> {
        let chunks = words.len() / stride;
        let per_chunk = || (0..chunks).map(|_| AtomicU32::new(0)).collect();
        Pool {
            words,
            stride,
            used,
            rings: (0..rings).map(|_| Ring::new()).collect(),
            links: per_chunk(),
            owners: per_chunk(),
            saved: per_chunk(),
            dead_earlier: Graveyard::new(chunks),
            dead_last: Graveyard::new(chunks),
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.links.len()
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed) as usize
    }

    /// The words of a run of chunks.
    pub(crate) fn words(&self, chunks: std::ops::Range<usize>) -> &'a [AtomicU64] {
        &self.words[chunks.start * self.stride..chunks.end * self.stride]
    }

    pub(crate) fn chunk(&self, chunk: ChunkIndex) -> Chunk<'a> {
        Chunk(self.words(chunk.index()..chunk.index() + 1))
    }

    /// Claims a chunk that has never been used, among the first `backed`.
    pub(crate) fn claim_fresh(&self, backed: usize) -> Option<ChunkIndex> {
        // Relaxed: a fresh chunk holds nothing to be seen.
        let claimed = self.used.fetch_update(Relaxed, Relaxed, |used| (used < backed as u64).then_some(used + 1));
        claimed.ok().map(|index| ChunkIndex(index as u32))
    }

    /// Claims a sealed chunk for `ring`: an ended thread's beyond their quota; else one of a longer ring; else its own
    /// oldest; else any. `seed` varies which rings are looked at.
    pub(crate) fn claim_sealed(&self, ring: RingIndex, reuse: Reuse, seed: u64) -> Result<ChunkIndex, Refusal> {
        let reusable = |chunk: ChunkIndex| {
            // Acquire: pairs with the release in `mark_saved`, so that the copy is over before the chunk changes.
            reuse == Reuse::Any || self.saved[chunk.index()].load(Acquire) == self.chunk(chunk).commit().lap()
        };
        let own = &self.rings[ring.0 as usize];
        let (used, own_len) = (self.used().max(1), own.len());
        let dead = [&self.dead_earlier, &self.dead_last].into_iter();
        let over_quota = dead.clone().filter(|dead| dead.len() > (used / DEAD_SHARE).max(1) as u64);
        // Sampling by chunk finds a ring the more often the longer it is.
        let sampled = (0..SAMPLES as u64).map(|sample| {
            let scattered = seed.wrapping_mul(SAMPLES as u64).wrapping_add(sample).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            &self.rings[self.owners[(scattered >> 32) as usize % used].load(Relaxed) as usize]
        });
        let longer = sampled.filter(|other| other.len() > own_len + 1);
        let pop = |ring: &Ring| ring.pop(&self.links, reusable);
        let fair = over_quota.map(|dead| dead.pop(reusable)).chain(longer.chain([own]).map(pop));
        match first_claimed(fair) {
            Err(Refusal::Exhausted) => {
                let longest = (0..SAMPLES).filter_map(|_| self.rings.iter().max_by_key(|ring| ring.len()));
                let earlier = std::iter::once_with(|| self.dead_earlier.pop(reusable));
                first_claimed(
                    earlier.chain(longest.map(pop)).chain(std::iter::once_with(|| self.dead_last.pop(reusable))),
                )
            }
            claimed => claimed,
        }
    }

    /// Makes `next` the ring's current chunk. `sealed`, which was, may be claimed from now on.
    pub(crate) fn advance(&self, ring: RingIndex, sealed: Option<ChunkIndex>, next: ChunkIndex) {
        self.owners[next.index()].store(ring.0, Relaxed);
        self.rings[ring.0 as usize].push(&self.links, sealed, next);
    }

    /// Empties the ring of a thread that ends with `last`, which it has sealed.
    pub(crate) fn retire(&self, ring: RingIndex, last: ChunkIndex) {
        while let Ok(earlier) = self.rings[ring.0 as usize].pop(&self.links, |_| true) {
            self.dead_earlier.push(earlier);
        }
        self.dead_last.push(last);
    }

    /// Notes that all of this lap of a sealed chunk has been copied.
    pub(crate) fn mark_saved(&self, chunk: ChunkIndex, lap: u32) {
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
