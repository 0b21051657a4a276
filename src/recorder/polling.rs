//! Waiting for a condition where the thread may not block on a lock.

use std::time::Duration;

use aftertrace_core::sys::Stopwatch;

/// Calls `attempt` until it gives a value, or until `timeout` has passed. It only sleeps, so a signal handler may call it.
pub(super) fn poll_for<T>(timeout: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let mut stopwatch = Stopwatch::start();
    loop {
        match attempt() {
            None if stopwatch.elapsed() < timeout => std::thread::sleep(Duration::from_micros(200)),
            outcome => return outcome,
        }
    }
}
