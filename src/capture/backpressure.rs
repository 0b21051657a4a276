//! How a thread that may not overwrite its ring waits for the writer thread to save a chunk.

use std::time::Duration;

use crate::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU32, AtomicU64, fence};
use crate::sys::Notify;

/// Waking the waiters for every saved chunk would cost more than it gains.
const WAKE_EVERY: u64 = 64;
/// A chunk can also become free by changing hands between threads, which wakes nobody.
const RECHECK_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Backpressure {
    saved: AtomicU64,
    waiters: AtomicU32,
    progress: Notify,
}

/// How far the writer thread had got before a thread looked for a chunk.
#[derive(Clone, Copy)]
pub(super) struct Observed {
    epoch: u32,
    /// How many chunks it had saved.
    pub(super) saved: u64,
}

impl Backpressure {
    pub(super) fn observe(&self) -> Observed {
        // Acquire: pairs with the release in `note_saved`, so that the chunks counted can be claimed.
        Observed { epoch: self.progress.epoch(), saved: self.saved.load(Acquire) }
    }

    /// Wakes the writer thread through `work`, and sleeps unless it has saved a chunk since `seen`.
    pub(super) fn wait(&self, seen: Observed, work: &Notify) {
        self.waiters.fetch_add(1, Relaxed);
        // SeqCst: pairs with the fence in `wake_waiters`. Either that sees this waiter, or this sees the saved chunk.
        fence(SeqCst);
        if self.saved.load(Relaxed) == seen.saved {
            work.notify_all();
            self.progress.wait(seen.epoch, RECHECK_INTERVAL);
        }
        self.waiters.fetch_sub(1, Relaxed);
    }

    /// Counts a saved chunk. The writer thread calls [`wake_waiters`](Self::wake_waiters) after its last one.
    pub(super) fn note_saved(&self) {
        // Release: pairs with the acquire in `observe`.
        if (self.saved.fetch_add(1, Release) + 1).is_multiple_of(WAKE_EVERY) {
            self.wake_waiters();
        }
    }

    /// Lets waiting threads look for a chunk again, with no system call if there are none.
    pub(super) fn wake_waiters(&self) {
        // SeqCst: pairs with the fence in `wait`.
        fence(SeqCst);
        if self.waiters.load(Relaxed) != 0 {
            self.wake_all();
        }
    }

    /// Also wakes threads that are only about to wait.
    pub(super) fn wake_all(&self) {
        self.progress.notify_all();
    }
}
