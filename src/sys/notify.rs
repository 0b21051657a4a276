//! Waking a sleeping thread without a lock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

/// A count that threads can sleep on until it changes.
#[derive(Debug, Default)]
pub(crate) struct Notify(AtomicU32);

impl Notify {
    /// How often it has rung. Read this before looking at what to wait for.
    pub(crate) fn epoch(&self) -> u32 {
        // Acquire: pairs with the release in `ring`.
        self.0.load(Acquire)
    }

    /// Wakes all who wait. A signal handler may call it.
    pub(crate) fn notify_all(&self) {
        // Release: pairs with the acquire in `rings`.
        self.0.fetch_add(1, Release);
        #[cfg(target_os = "linux")]
        self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
    }

    /// Sleeps until it has rung more than `seen` times, for `limit` at most. It may return early.
    #[cfg(target_os = "linux")]
    pub(crate) fn wait(&self, seen: u32, limit: Duration) {
        let limit = libc::timespec { tv_sec: limit.as_secs().min(3600) as _, tv_nsec: limit.subsec_nanos() as _ };
        self.futex(libc::FUTEX_WAIT, seen, Some(&limit));
    }

    /// Sleeps until it has rung more than `seen` times, for `limit` at most.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn wait(&self, seen: u32, limit: Duration) {
        let start = std::time::Instant::now();
        while self.epoch() == seen && start.elapsed() < limit {
            std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(200), Duration::from_millis(10)));
        }
    }

    #[cfg(target_os = "linux")]
    fn futex(&self, operation: libc::c_int, value: u32, limit: Option<&libc::timespec>) {
        let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the word and the time are valid throughout the call, which only reads them.
        unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, limit) };
    }
}
