//! Getting a thread its next chunk: growing the pool, waiting for the writer thread, and waking it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use aftertrace_core::drain::Progress;
use aftertrace_core::ring::{ChunkIndex, Pool, Refusal, Reuse, RingIndex};
use aftertrace_core::sys::{clock, memory};
use aftertrace_core::wire::chunk::Dropped;

use crate::sys::Notify;

/// How many chunks the pool grows by, and keeps ready: 1 MiB.
const GROWTH: usize = 64;
/// How many sealed chunks wake the writer thread: few enough that they are still in the cache.
const BACKLOG: usize = 64;
/// How long a thread waits for an output that makes no progress, before the rings overwrite.
const PATIENCE: Duration = Duration::from_secs(5);

/// The pool, and how threads and the writer thread tell each other about it.
pub(crate) struct ChunkAllocator {
    pub(crate) pool: Pool<'static>,
    /// The writer thread sleeps on this.
    pub(crate) background_work: Notify,
    /// How many chunks have memory behind them.
    backed: AtomicUsize,
    /// How many chunks can have: fewer than the pool's once the system has refused.
    limit: AtomicUsize,
    streaming: AtomicBool,
    waits: AtomicBool,
    /// Waiting has been given up until the writer thread saves something.
    stalled: AtomicBool,
    frozen: AtomicU32,
    backlog: AtomicUsize,
    saved: AtomicU64,
    waiters: AtomicU32,
    progress: Notify,
}

impl ChunkAllocator {
    pub(super) fn new(pool: Pool<'static>) -> ChunkAllocator {
        ChunkAllocator {
            limit: AtomicUsize::new(pool.capacity()),
            pool,
            background_work: Notify::default(),
            backed: AtomicUsize::new(0),
            streaming: AtomicBool::new(false),
            waits: AtomicBool::new(false),
            stalled: AtomicBool::new(false),
            frozen: AtomicU32::new(0),
            backlog: AtomicUsize::new(0),
            saved: AtomicU64::new(0),
            waiters: AtomicU32::new(0),
            progress: Notify::default(),
        }
    }

    /// The next chunk for `ring`. `seed` differs from one claim to the next.
    pub(super) fn claim(&self, ring: RingIndex, seed: u64) -> Result<ChunkIndex, Dropped> {
        let mut waiting_since = None;
        loop {
            if let Some(fresh) = self.claim_fresh() {
                return Ok(fresh);
            }
            if self.frozen.load(Relaxed) != 0 {
                return Err(Dropped::Crashing);
            }
            let (rings, saved) = (self.progress.epoch(), self.saved.load(SeqCst));
            let reuse = if self.waits.load(Relaxed) && !self.stalled.load(Relaxed) { Reuse::Saved } else { Reuse::Any };
            match self.pool.claim_sealed(ring, reuse, seed) {
                Ok(chunk) => return Ok(chunk),
                Err(Refusal::Exhausted) => return Err(Dropped::NoRoom),
                Err(Refusal::Unsaved) => {}
            }
            let now = clock::monotonic_ns();
            let (_, since) =
                *waiting_since.insert(waiting_since.filter(|&(then, _)| then == saved).unwrap_or((saved, now)));
            if now - since > PATIENCE.as_nanos() as u64 {
                self.stalled.store(true, Relaxed);
            } else {
                self.wait_for_progress(rings, saved);
            }
        }
    }

    fn wait_for_progress(&self, rings: u32, saved: u64) {
        // SeqCst: pairs with `chunk_saved` and `wake_waiters`. Either they see this waiter, or it sees their progress.
        self.waiters.fetch_add(1, SeqCst);
        if self.saved.load(SeqCst) == saved {
            self.background_work.notify_all();
            self.progress.wait(rings, Duration::from_millis(50));
        }
        self.waiters.fetch_sub(1, Relaxed);
    }

    /// Lets waiting threads look for a chunk again.
    fn wake_waiters(&self) {
        // SeqCst: pairs with `wait_for_progress`.
        if self.waiters.load(SeqCst) != 0 {
            self.progress.notify_all();
        }
    }

    fn claim_fresh(&self) -> Option<ChunkIndex> {
        loop {
            // Acquire: pairs with the release in `grow_to`.
            let backed = self.backed.load(Acquire);
            if let Some(fresh) = self.pool.claim_fresh(backed) {
                if fresh.index() + GROWTH / 2 == backed {
                    self.background_work.notify_all();
                }
                return Some(fresh);
            }
            // The writer thread is late, so this thread pays for the one chunk that it needs.
            if backed >= self.limit.load(Relaxed) {
                return None;
            }
            self.grow_to(backed + 1);
        }
    }

    /// Keeps some fresh chunks ready, and says whether the system gave all that has been asked for so far.
    pub(crate) fn grow_ahead(&self) -> bool {
        let used = self.pool.used();
        if used + GROWTH / 2 >= self.backed.load(Relaxed) {
            self.grow_to(used + if used == 0 { GROWTH } else { 2 * GROWTH });
        }
        self.limit.load(Relaxed) == self.pool.capacity()
    }

    fn grow_to(&self, wanted: usize) {
        let backed = self.backed.load(Relaxed);
        let wanted = wanted.min(self.limit.load(Relaxed));
        if backed >= wanted {
            return;
        }
        let back = |chunks| memory::commit_pages(self.pool.words(chunks));
        // A nearly full file system may still have room for some of them.
        let refused = if back(backed..wanted) { None } else { (backed..wanted).find(|&one| !back(one..one + 1)) };
        // Release: pairs with the acquire in `claim_fresh`.
        self.backed.fetch_max(refused.unwrap_or(wanted), Release);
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
        self.progress.notify_all();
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
        // SeqCst: pairs with `wait_for_progress`. Waking for every chunk would cost more than it gains.
        if self.saved.fetch_add(1, SeqCst).is_multiple_of(BACKLOG as u64) {
            self.wake_waiters();
        }
    }

    fn round_ended(&self) {
        self.wake_waiters();
    }
}

#[cfg(test)]
mod tests;
