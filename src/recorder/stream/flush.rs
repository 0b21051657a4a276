//! How a thread asks the writer thread to flush or finish the outputs, and waits for the answer without a lock.

use std::time::Duration;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicBool, AtomicU64};
use crate::sys::Notify;

/// How often a waiting thread decides whether to give up.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The requests to the writer thread, numbered from 1.
#[derive(Default)]
pub(super) struct FlushRequests {
    requested: AtomicU64,
    /// The last request whose records are in the outputs; `u64::MAX` once the writer thread has ended.
    served: AtomicU64,
    answered: Notify,
    is_finishing: AtomicBool,
}

/// What one round of the writer thread has to do beyond copying new records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    None,
    Flush,
    Finish,
}

impl FlushRequests {
    /// Wakes the writer thread through `work`, and waits until all that this thread has recorded is in the outputs.
    /// It says `false` if it `gives_up` first.
    pub(super) fn flush(&self, work: &Notify, mut gives_up: impl FnMut() -> bool) -> bool {
        // Release: pairs with the acquire in `serve`, whose round then sees this thread's records.
        let request = self.requested.fetch_add(1, Release) + 1;
        work.notify_all();
        loop {
            let epoch = self.answered.epoch();
            // Acquire: pairs with the release in `answer`.
            if self.served.load(Acquire) >= request {
                return true;
            }
            if gives_up() {
                return false;
            }
            self.answered.wait(epoch, CHECK_INTERVAL);
        }
    }

    /// Makes the next [`flush`](Self::flush) end the outputs too.
    pub(super) fn request_finish(&self) {
        // Release: pairs with the acquire in `serve`.
        self.is_finishing.store(true, Release);
    }

    /// The writer thread's loop. `round` gives how long to sleep unless `work` is notified, or `None` to end the loop.
    pub(super) fn serve(&self, work: &Notify, mut round: impl FnMut(Request) -> Option<Duration>) {
        loop {
            let epoch = work.epoch();
            // Acquire: these pair with the releases in `flush` and `request_finish`.
            let (requested, is_finishing) = (self.requested.load(Acquire), self.is_finishing.load(Acquire));
            let request = match (is_finishing, requested > self.served.load(Relaxed)) {
                (true, _) => Request::Finish,
                (false, true) => Request::Flush,
                (false, false) => Request::None,
            };
            let Some(sleep) = round(request) else { return };
            if request == Request::Flush {
                self.answer(requested);
            }
            work.wait(epoch, sleep);
        }
    }

    /// Answers every request, past and future. The writer thread calls it as it ends.
    pub(super) fn close(&self) {
        self.answer(u64::MAX);
    }

    fn answer(&self, request: u64) {
        // Release: pairs with the acquire in `flush`.
        self.served.store(request, Release);
        self.answered.notify_all();
    }
}
