//! The background threads that can be given up when memory runs out.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::sys::thread;

/// Which background threads may be parked for good, in place of the abort that follows a failed allocation.
///
/// They look for memory before they allocate, but the program may take it in between. Only a thread that runs none of
/// the program's code can be parked, because any other may hold one of the program's locks.
pub(super) struct Parkable {
    /// None may if Rust prints a backtrace for a failed allocation. That can fail too, and then aborts with a lock held
    /// for which the program's next panic would wait.
    is_allowed: bool,
    pub(super) maintenance_tid: AtomicU64,
    pub(super) writer_tid: AtomicU64,
    pub(super) is_maintenance_parked: AtomicBool,
}

impl Parkable {
    pub(super) fn new() -> Parkable {
        Parkable {
            is_allowed: std::env::var_os("RUST_BACKTRACE").is_none_or(|style| style == "0"),
            maintenance_tid: AtomicU64::new(0),
            writer_tid: AtomicU64::new(0),
            is_maintenance_parked: AtomicBool::new(false),
        }
    }

    /// Notes that the calling thread is the maintenance thread.
    pub(super) fn note_maintenance_thread(&self) {
        self.note(&self.maintenance_tid);
    }

    /// Notes that the calling thread is the writer thread.
    pub(super) fn note_writer_thread(&self) {
        self.note(&self.writer_tid);
    }

    fn note(&self, tid: &AtomicU64) {
        if self.is_allowed {
            tid.store(thread::tid(), Relaxed);
        }
    }
}
