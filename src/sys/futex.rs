//! Sleeping until an atomic word changes.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps while `word` holds `expected`, for `timeout` at most. It may return early.
#[cfg(target_os = "linux")]
pub(super) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let timeout = libc::timespec { tv_sec: timeout.as_secs().min(3600) as _, tv_nsec: timeout.subsec_nanos() as _ };
    futex(word, libc::FUTEX_WAIT, expected, Some(&timeout));
}

#[cfg(target_os = "linux")]
pub(super) fn wake_all(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, i32::MAX as u32, None);
}

#[cfg(target_os = "linux")]
fn futex(word: &AtomicU32, operation: libc::c_int, value: u32, timeout: Option<&libc::timespec>) {
    let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the word and the timeout are valid throughout the call, which only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout) };
}

/// Polls while `word` holds `expected`, for `timeout` at most.
#[cfg(not(target_os = "linux"))]
pub(super) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let start = std::time::Instant::now();
    while word.load(std::sync::atomic::Ordering::Relaxed) == expected && start.elapsed() < timeout {
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_micros(200), Duration::from_millis(10)));
    }
}

/// Does nothing, because waiters poll.
#[cfg(not(target_os = "linux"))]
pub(super) fn wake_all(_word: &AtomicU32) {}
