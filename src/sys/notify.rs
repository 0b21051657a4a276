//! Waking a sleeping thread without a lock.

use std::time::Duration;

use super::futex;
use crate::atomic::AtomicU32;
use crate::atomic::Ordering::{Acquire, Release};

/// An event count: threads sleep until the epoch changes. A signal handler may use all of it.
#[derive(Debug, Default)]
pub(crate) struct Notify(AtomicU32);

impl Notify {
    /// The count of notifications. A waiter reads it before it checks its condition, so that it misses none.
    pub(crate) fn epoch(&self) -> u32 {
        // Acquire: pairs with the release in `notify_all`.
        self.0.load(Acquire)
    }

    /// Wakes every thread that waits.
    pub(crate) fn notify_all(&self) {
        // Release: pairs with the acquire in `epoch`.
        self.0.fetch_add(1, Release);
        futex::wake_all(&self.0);
    }

    /// Sleeps while the epoch is `seen`, for `timeout` at most. It may return early.
    pub(crate) fn wait(&self, seen: u32, timeout: Duration) {
        futex::wait(&self.0, seen, timeout);
    }
}
