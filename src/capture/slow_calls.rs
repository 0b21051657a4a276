//! A mailbox for one slow call, which the maintenance thread turns into a dump.

use aftertrace_core::wire::{ThreadNumber, Ticks};

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};

const EMPTY: u64 = 0;
const FILLING: u64 = 1;
const FULL: u64 = 2;

/// A call that took longer than its site's `slow`; or, with 0 nanoseconds, an event that triggers a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlowCall {
    pub(crate) site: u32,
    pub(crate) thread: ThreadNumber,
    pub(crate) ended: Ticks,
    pub(crate) nanoseconds: u64,
}

/// Holds one slow call, and counts those that came while it was full.
#[derive(Debug, Default)]
pub(crate) struct SlowCallMailbox {
    state: AtomicU64,
    call: [AtomicU64; 4],
    missed: AtomicU64,
}

impl SlowCallMailbox {
    /// Says whether the call was taken.
    pub(super) fn post(&self, call: SlowCall) -> bool {
        // Acquire: pairs with the release in `take`.
        let taken = self.state.compare_exchange(EMPTY, FILLING, Acquire, Relaxed).is_ok();
        if taken {
            let words = [call.site.into(), call.thread.0, call.ended.0, call.nanoseconds];
            self.call.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
            // Release: pairs with the acquire in `take`.
            self.state.store(FULL, Release);
        } else {
            self.missed.fetch_add(1, Relaxed);
        }
        taken
    }

    /// Whether a call waits to be taken.
    pub(crate) fn is_pending(&self) -> bool {
        self.state.load(Relaxed) == FULL
    }

    /// The call that waits, and how many more were only counted. For one thread at a time.
    pub(crate) fn take(&self) -> Option<(SlowCall, u64)> {
        // Acquire: pairs with the release in `post`.
        if self.state.load(Acquire) != FULL {
            return None;
        }
        let [site, thread, ended, nanoseconds] = self.call.each_ref().map(|word| word.load(Relaxed));
        // Release: pairs with the acquire in `post`.
        self.state.store(EMPTY, Release);
        let call = SlowCall { site: site as u32, thread: ThreadNumber(thread), ended: Ticks(ended), nanoseconds };
        Some((call, self.missed.swap(0, Relaxed)))
    }
}
