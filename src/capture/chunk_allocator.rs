//! Getting a thread its next chunk: growing the pool, waiting for the writer thread, and waking it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;

use aftertrace_core::drain::Progress;
use aftertrace_core::ring::{ChunkIndex, Pool, Refusal, Reuse, RingIndex};
use aftertrace_core::sys::{Stopwatch, memory};
use aftertrace_core::wire::chunk::Dropped;
use crossbeam_utils::CachePadded;

use super::backpressure::Backpressure;
use crate::sys::Notify;

/// How many chunks the pool grows by, and keeps ready: 1 MiB.
const GROWTH: usize = 64;
/// How many sealed chunks wake the writer thread: few enough that they are still in the cache.
const BACKLOG: usize = 64;
/// With fewer chunks than this, any thread may have one.
const CROWD_FROM: usize = 32;
/// One in this many chunks is the first chunk only of a busy thread.
const BUSY_SHARE: usize = 8;
/// One in this many is the first chunk of no thread.
const TURNING_SHARE: usize = 32;
/// How long a thread waits for an output that makes no progress, before the rings overwrite.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// The pool of chunks, with the policy for when it grows, when chunks are reused and when threads wait.
pub(crate) struct ChunkAllocator {
    pub(crate) pool: Pool<'static>,
    /// The writer thread and the maintenance thread sleep on this.
    pub(crate) background_work: Notify,
    /// How many chunks have memory behind them.
    committed: AtomicUsize,
    /// How many chunks can get memory. It falls below the pool's capacity once the system has refused some.
    limit: AtomicUsize,
    streaming: AtomicBool,
    waits: AtomicBool,
    /// Waiting has been given up until the writer thread saves something.
    stalled: AtomicBool,
    /// How many dumps are being written for which no chunk may be reused.
    frozen: AtomicU32,
    /// How many chunks have been sealed since the writer thread began its round.
    backlog: CachePadded<AtomicUsize>,
    backpressure: CachePadded<Backpressure>,
}

impl ChunkAllocator {
    pub(super) fn new(pool: Pool<'static>) -> ChunkAllocator {
        ChunkAllocator {
            limit: AtomicUsize::new(pool.capacity()),
            pool,
            background_work: Notify::default(),
            committed: AtomicUsize::new(0),
            streaming: AtomicBool::new(false),
            waits: AtomicBool::new(false),
            stalled: AtomicBool::new(false),
            frozen: AtomicU32::new(0),
            backlog: CachePadded::default(),
            backpressure: CachePadded::default(),
        }
    }

    /// Whether one more thread may have a ring. A thread holds its current chunk however long it is idle, so a crowd of idle
    /// threads must not get them all. Some are only for threads that have proved busy, and some stay for the rings to turn.
    pub(super) fn admits_thread(&self, is_busy: bool) -> bool {
        let limit = self.limit.load(Relaxed);
        // A program that waits for its outputs has asked to lose nothing that there is room for.
        self.waits.load(Relaxed)
            || limit < CROWD_FROM
            || self.pool.running() < limit - limit / if is_busy { TURNING_SHARE } else { BUSY_SHARE }
    }

    /// The next chunk for `ring`. `seed` differs from one claim to the next.
    pub(super) fn claim(&self, ring: RingIndex, seed: u64) -> Result<ChunkIndex, Dropped> {
        let mut wait: Option<(u64, Stopwatch)> = None;
        loop {
            if let Some(fresh) = self.claim_fresh() {
                return Ok(fresh);
            }
            if self.frozen.load(Relaxed) != 0 {
                return Err(Dropped::Crashing);
            }
            let seen = self.backpressure.observe();
            let reuse = if self.waits.load(Relaxed) && !self.stalled.load(Relaxed) { Reuse::Saved } else { Reuse::Any };
            match self.pool.claim_sealed(ring, reuse, seed) {
                Ok(chunk) => return Ok(chunk),
                Err(Refusal::Exhausted) => return Err(Dropped::NoRoom),
                Err(Refusal::Unsaved) => {}
            }
            wait.take_if(|(saved, _)| *saved != seen.saved);
            let (_, stopwatch) = wait.get_or_insert_with(|| (seen.saved, Stopwatch::start()));
            if stopwatch.elapsed() > STALL_TIMEOUT {
                self.stalled.store(true, Relaxed);
            } else {
                self.backpressure.wait(seen, &self.background_work);
            }
        }
    }

    fn claim_fresh(&self) -> Option<ChunkIndex> {
        loop {
            // Acquire: pairs with the release in `grow_to`.
            let committed = self.committed.load(Acquire);
            if let Some(fresh) = self.pool.claim_fresh(committed) {
                if fresh.index() + GROWTH / 2 == committed {
                    self.background_work.notify_all();
                }
                return Some(fresh);
            }
            // The maintenance thread is late, so this thread commits the one chunk that it needs.
            if committed >= self.limit.load(Relaxed) {
                return None;
            }
            self.grow_to(committed + 1);
        }
    }

    /// Keeps some fresh chunks ready, and says whether the system gave all that has been asked for so far.
    pub(crate) fn grow_ahead(&self) -> bool {
        let used = self.pool.used();
        if used + GROWTH / 2 >= self.committed.load(Relaxed) {
            self.grow_to(used + if used == 0 { GROWTH } else { 2 * GROWTH });
        }
        self.limit.load(Relaxed) == self.pool.capacity()
    }

    fn grow_to(&self, wanted: usize) {
        let committed = self.committed.load(Relaxed);
        let wanted = wanted.min(self.limit.load(Relaxed));
        if committed >= wanted {
            return;
        }
        let commit = |chunks| memory::commit_pages(self.pool.words(chunks));
        // A nearly full file system may still have room for some of them.
        let refused =
            if commit(committed..wanted) { None } else { (committed..wanted).find(|&one| !commit(one..one + 1)) };
        // Release: pairs with the acquire in `claim_fresh`.
        self.committed.fetch_max(refused.unwrap_or(wanted), Release);
        if let Some(refused) = refused {
            self.limit.fetch_min(refused, Relaxed);
        }
    }

    /// Counts a sealed chunk, and wakes the writer thread when enough of them wait for it.
    pub(super) fn note_sealed(&self) {
        let enough = || (self.limit.load(Relaxed) / 4).clamp(1, BACKLOG);
        if self.streaming.load(Relaxed) && self.backlog.fetch_add(1, Relaxed) + 1 == enough() {
            self.background_work.notify_all();
        }
    }

    /// Says whether there is an output, and whether threads wait for it rather than overwrite.
    pub(crate) fn set_streaming(&self, streaming: bool, waits: bool) {
        self.streaming.store(streaming, Relaxed);
        self.waits.store(streaming && waits, Relaxed);
        self.backpressure.wake_all();
    }

    /// Stops all reuse of chunks until as many calls of `thaw`. Threads that find no room count their losses.
    pub(crate) fn freeze(&self) {
        self.frozen.fetch_add(1, Relaxed);
    }

    pub(crate) fn thaw(&self) {
        self.frozen.fetch_sub(1, Relaxed);
    }
}

impl Progress for ChunkAllocator {
    fn round_started(&self) {
        self.backlog.store(0, Relaxed);
    }

    fn chunk_saved(&self, chunk: ChunkIndex, lap: u32) {
        self.pool.mark_saved(chunk, lap);
        self.stalled.store(false, Relaxed);
        self.backpressure.note_saved();
    }

    fn round_ended(&self) {
        self.backpressure.wake_waiters();
    }
}

#[cfg(test)]
mod tests;
