//! The ending in the live file, which tells a reader how the process ended even if no dump was written.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::{Live, store_all};
use aftertrace_core::sys::clock;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::live::at;
use aftertrace_core::wire::status::EndingBlock;

use crate::recorder::recording::ending_here;

/// A signal handler that has not returned after this long has jumped out, and the program goes on.
const PROVISIONAL_NS: u64 = 5_000_000_000;

/// What is known of the thread on which `main` has returned, or `exit` was called.
pub(super) struct Exit {
    pub(super) status: Option<i32>,
    pub(super) is_panicking: bool,
    pub(super) ending: EndingBlock<&'static str>,
}

impl Exit {
    pub(super) fn here(status: Option<i32>) -> Exit {
        Exit { status, is_panicking: std::thread::panicking(), ending: ending_here(Cause::Exit { status }) }
    }
}

/// Writes the live file's ending. A signal handler may call all of it.
pub(super) struct StoredEnding {
    live: Live<'static>,
    /// When the provisional ending was stored, or 0 if there is none.
    provisional_since_ns: AtomicU64,
}

impl StoredEnding {
    pub(super) fn new(live: Live<'static>) -> StoredEnding {
        StoredEnding { live, provisional_since_ns: AtomicU64::new(0) }
    }

    /// Stores the real ending, where the outputs and later readers find it.
    pub(super) fn set(&self, ending: &EndingBlock<&str>) {
        self.provisional_since_ns.store(0, Relaxed);
        self.live.set_ending(ending);
    }

    /// As [`set`](Self::set), without the texts, because encoding them takes more stack than a handler may have.
    pub(super) fn set_without_text(&self, ending: &EndingBlock<&str>) {
        self.provisional_since_ns.store(0, Relaxed);
        let [first, second] = ending.details;
        let (ticks, thread) = (ending.ticks.map_or(u64::MAX, |it| it.0), ending.thread.map_or(u64::MAX, |it| it.0));
        store_all(&self.live.header()[at::ENDING..], [ending.cause, first, second, ticks, thread, 0, 0, 0]);
    }

    /// Stores a signal as the cause while the program's own handler decides whether it is fatal. `None` withdraws it.
    pub(super) fn set_provisional(&self, cause: Option<Cause>) {
        self.set_without_text(&ending_here(cause.unwrap_or(Cause::Unrecorded)));
        self.provisional_since_ns.store(cause.map_or(0, |_| clock::monotonic_ns()), Relaxed);
    }

    /// Withdraws a provisional ending whose handler has not returned.
    pub(super) fn expire_provisional(&self) {
        let is_old = |since: u64| since != 0 && clock::monotonic_ns().saturating_sub(since) > PROVISIONAL_NS;
        if self.provisional_since_ns.fetch_update(Relaxed, Relaxed, |since| is_old(since).then_some(0)).is_ok() {
            self.live.set_ending(&EndingBlock::default());
        }
    }
}
