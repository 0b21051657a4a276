//! What stands in for the library's `sys` module.

#[path = "../../src/sys/atomic_ref.rs"]
mod atomic_ref;
#[path = "../../src/sys/notify.rs"]
mod notify;

pub(crate) use atomic_ref::AtomicRef;
pub(crate) use notify::Notify;

/// A futex that never times out, so that loom reports a lost wake-up as a deadlock.
mod futex {
    use std::time::Duration;

    use loom::sync::{Condvar, Mutex};

    use crate::atomic::AtomicU32;
    use crate::atomic::Ordering::Relaxed;

    loom::lazy_static! {
        static ref KERNEL: (Mutex<()>, Condvar) = Default::default();
    }

    pub(super) fn wait(word: &AtomicU32, expected: u32, _timeout: Duration) {
        let mut guard = KERNEL.0.lock().unwrap();
        // The kernel sees the word's latest value, as only a read-modify-write does in loom.
        while word.fetch_add(0, Relaxed) == expected {
            guard = KERNEL.1.wait(guard).unwrap();
        }
    }

    pub(super) fn wake_all(_word: &AtomicU32) {
        let _guard = KERNEL.0.lock().unwrap();
        KERNEL.1.notify_all();
    }
}
