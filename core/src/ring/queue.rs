//! The two queues that sealed chunks wait in until they are reused.
//!
//! Both hand a chunk to exactly one taker, by a compare-and-swap on a position that counts up.

use crossbeam_utils::{Backoff, CachePadded};

use super::chunk::ChunkIndex;
use crate::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::atomic::{AtomicU32, AtomicU64};

/// Why a claim got no chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Every chunk is some thread's current one.
    Exhausted,
    /// There is one, once the writer thread has saved it or another thread has handed it on.
    Unsaved,
}

/// Where queues start. A busy ring can use up its positions in weeks, so they wrap at once, where every test sees it.
const FIRST: u64 = (1 << 40) - 1;

/// The low 40 bits of a position in a queue, and the chunk there (24 bits).
#[derive(Clone, Copy)]
struct Place(u64);

impl Place {
    fn new(position: u64, chunk: ChunkIndex) -> Place {
        Place(position << 24 | u64::from(chunk.0))
    }

    /// The place after this one, with `chunk` there.
    fn next(self, chunk: ChunkIndex) -> Place {
        Place::new((self.0 >> 24) + 1, chunk)
    }

    /// How far `position` is ahead of this place.
    fn distance_to(self, position: u64) -> i64 {
        (position.wrapping_sub(self.0 >> 24) << 24) as i64 >> 24
    }

    fn chunk(self) -> ChunkIndex {
        ChunkIndex(self.0 as u32 & 0xff_ffff)
    }
}

/// A running thread's chunks, linked from the oldest to its current one. Only its owner pushes, and any thread pops.
pub(super) struct Ring {
    oldest: AtomicU64,
    /// The position of the current chunk, which is never taken.
    current: AtomicU64,
}

impl Ring {
    pub(super) fn new() -> Ring {
        Ring { oldest: AtomicU64::new(Place::new(FIRST, ChunkIndex(0)).0), current: AtomicU64::new(FIRST) }
    }

    /// About how many chunks are sealed.
    pub(super) fn len(&self) -> u64 {
        let current = self.current.load(Relaxed);
        Place(self.oldest.load(Relaxed)).distance_to(current).max(0) as u64
    }

    /// Makes `next` the current chunk, after `sealed` if the ring has one. For the owner only.
    pub(super) fn push(&self, links: &[AtomicU32], sealed: Option<ChunkIndex>, next: ChunkIndex) {
        let position = self.current.load(Relaxed);
        match sealed {
            Some(sealed) => {
                links[sealed.index()].store(next.0, Relaxed);
                // Release: pairs with the acquire of `current` in `pop`, which then owns the link and the chunk.
                self.current.store(position + 1, Release);
            }
            // Nothing is sealed, so no taker can succeed before the store above, which publishes this one too.
            None => self.oldest.store(Place::new(position, next).0, Relaxed),
        }
    }

    /// Takes the oldest sealed chunk, if it is `reusable`.
    pub(super) fn pop(
        &self,
        links: &[AtomicU32],
        reusable: impl Fn(ChunkIndex) -> bool,
    ) -> Result<ChunkIndex, Refusal> {
        let backoff = Backoff::new();
        loop {
            let oldest = Place(self.oldest.load(Relaxed));
            // Acquire: pairs with the release in `push`.
            if oldest.distance_to(self.current.load(Acquire)) <= 0 {
                return Err(Refusal::Exhausted);
            }
            if !reusable(oldest.chunk()) {
                // A chunk that another taker has already reused says nothing about the next.
                if self.oldest.load(Relaxed) != oldest.0 {
                    continue;
                }
                return Err(Refusal::Unsaved);
            }
            let next = oldest.next(ChunkIndex(links[oldest.chunk().index()].load(Relaxed)));
            // Release keeps the link's load before the chunk changes hands; acquire pairs with the last taker's.
            if self.oldest.compare_exchange(oldest.0, next.0, AcqRel, Relaxed).is_ok() {
                return Ok(oldest.chunk());
            }
            backoff.spin();
        }
    }
}

/// The chunks of threads that have ended, the oldest first. Any thread pushes and pops.
///
/// It has a cell for every chunk of the pool, so it cannot overflow.
pub(super) struct RetiredQueue {
    cells: Box<[AtomicU64]>,
    head: CachePadded<AtomicU64>,
    tail: CachePadded<AtomicU64>,
}

impl RetiredQueue {
    pub(super) fn new(chunks: usize) -> RetiredQueue {
        let passed = Place::new(FIRST - 1, ChunkIndex(0));
        let cells = (0..chunks.max(1)).map(|_| AtomicU64::new(passed.0)).collect();
        RetiredQueue { cells, head: AtomicU64::new(FIRST).into(), tail: AtomicU64::new(FIRST).into() }
    }

    /// About how many chunks there are.
    pub(super) fn len(&self) -> u64 {
        self.tail.load(Relaxed).saturating_sub(self.head.load(Relaxed))
    }

    fn cell(&self, position: u64) -> &AtomicU64 {
        &self.cells[(position % self.cells.len() as u64) as usize]
    }

    pub(super) fn push(&self, chunk: ChunkIndex) {
        // AcqRel: pairs with the other pushes, so that the cell's last use is over before this one.
        let position = self.tail.fetch_add(1, AcqRel);
        // Release: pairs with the acquire of the cell in `pop`, which then owns the chunk.
        self.cell(position).store(Place::new(position, chunk).0, Release);
    }

    /// Takes the oldest chunk, if it is `reusable`. A push that is under way reads as the end of the queue.
    pub(super) fn pop(&self, reusable: impl Fn(ChunkIndex) -> bool) -> Result<ChunkIndex, Refusal> {
        let backoff = Backoff::new();
        loop {
            let head = self.head.load(Relaxed);
            // Acquire: pairs with the release in `push`.
            let place = Place(self.cell(head).load(Acquire));
            let pushed = place.distance_to(head) == 0;
            if !pushed || !reusable(place.chunk()) {
                // A cell that another taker has already passed says nothing about the next.
                if self.head.load(Relaxed) != head {
                    continue;
                }
                return Err(if pushed { Refusal::Unsaved } else { Refusal::Exhausted });
            }
            // AcqRel: pairs with the other pops, so that all earlier cells are free once this chunk is pushed again.
            if self.head.compare_exchange(head, head + 1, AcqRel, Relaxed).is_ok() {
                return Ok(place.chunk());
            }
            backoff.spin();
        }
    }
}
