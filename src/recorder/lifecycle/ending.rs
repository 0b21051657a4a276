//! The ending in the live file, which tells a reader how the process ended even if no dump was written.

use std::time::Duration;

use aftertrace_core::ring::{Live, store_all};
use aftertrace_core::sys::clock;
use aftertrace_core::wire::live::at;
use aftertrace_core::wire::status::EndingBlock;

use super::ending_owner::{EndingOwner, Handler, Words};
use crate::recorder::polling::poll_for;
use crate::sys::thread;

/// A signal handler that has not returned after this long has jumped out, and the program goes on.
const HANDLER_TIMEOUT_NS: u64 = 5_000_000_000;
/// How long a thread waits for another that is writing the ending, and that may have been stopped there.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// Writes the live file's ending. A signal handler may call all of it.
pub(super) struct StoredEnding {
    live: Live<'static>,
    owner: EndingOwner<64>,
}

impl StoredEnding {
    pub(super) fn new(live: Live<'static>) -> StoredEnding {
        StoredEnding { live, owner: EndingOwner::new() }
    }

    /// Stores the real ending, where the outputs and later readers find it.
    pub(super) fn set(&self, ending: &EndingBlock<&str>) {
        self.set_final(|| self.live.set_ending(ending));
    }

    /// As [`set`](Self::set), without the texts, because encoding them takes more stack than a handler may have.
    pub(super) fn set_without_text(&self, ending: &EndingBlock<&str>) {
        self.set_final(|| self.store(words(ending)));
    }

    /// Stores `ending` while this thread is in the program's own handler for `signal`, which may end the process.
    pub(super) fn enter_handler(&self, signal: i32, ending: &EndingBlock<&str>) {
        let handler = Handler { tid: thread::tid(), signal };
        self.locked(|| self.owner.enter(handler, clock::monotonic_ns(), words(ending), |words| self.store(words)));
    }

    /// Withdraws the ending that `handler` has entered, because the program goes on.
    pub(super) fn leave_handler(&self, handler: Handler) {
        self.locked(|| self.owner.leave(|other, _| other == handler, |words| self.store(words)));
    }

    /// Withdraws the endings of handlers that have not returned for a long time.
    pub(super) fn expire_handlers(&self) {
        let Some(cutoff_ns) = clock::monotonic_ns().checked_sub(HANDLER_TIMEOUT_NS) else { return };
        self.locked(|| self.owner.leave(|_, since_ns| since_ns < cutoff_ns, |words| self.store(words)));
    }

    fn set_final(&self, store: impl Fn()) {
        let finish = || {
            self.owner.finish();
            store();
        };
        // The real ending is worth the risk of mixing it with that of a thread which is stuck.
        self.locked(finish).unwrap_or_else(finish);
    }

    fn locked(&self, work: impl Fn()) -> Option<()> {
        poll_for(LOCK_TIMEOUT, || self.owner.try_locked(&work))
    }

    fn store(&self, [cause, first, second, ticks, thread]: Words) {
        store_all(&self.live.header()[at::ENDING..], [cause, first, second, ticks, thread, 0, 0, 0]);
    }
}

fn words(ending: &EndingBlock<&str>) -> Words {
    let (ticks, thread) = (ending.ticks.map_or(u64::MAX, |it| it.0), ending.thread.map_or(u64::MAX, |it| it.0));
    [ending.cause, ending.details[0], ending.details[1], ticks, thread]
}
