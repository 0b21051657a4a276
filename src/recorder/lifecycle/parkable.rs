//! The background threads that can be given up when memory runs out.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::recorder::budget;
use crate::sys::{mask, thread};

/// What a background thread does.
#[derive(Clone, Copy)]
pub(super) enum Job {
    Maintenance,
    Writer,
    Recovery,
}

const JOBS: [Job; 3] = [Job::Maintenance, Job::Writer, Job::Recovery];

/// Which background threads may be parked for good, in place of the abort that follows a failed allocation.
///
/// They look for memory before they allocate, but the program may take it in between. Only a thread that runs none of
/// the program's code can be parked, because any other may hold one of the program's locks.
pub(super) struct Parkable {
    /// None may if Rust prints a backtrace for a failed allocation. That can fail too, and then aborts with a lock held
    /// for which the program's next panic would wait.
    is_allowed: bool,
    /// The thread that does each job, or 0.
    tids: [AtomicU64; JOBS.len()],
    pub(super) is_maintenance_parked: AtomicBool,
}

impl Parkable {
    pub(super) fn new() -> Parkable {
        Parkable {
            is_allowed: std::env::var_os("RUST_BACKTRACE").is_none_or(|style| style == "0"),
            tids: Default::default(),
            is_maintenance_parked: AtomicBool::new(false),
        }
    }

    /// Notes that the calling thread does `job`.
    pub(super) fn note(&self, job: Job) {
        if self.is_allowed {
            self.tids[job as usize].store(thread::tid(), Relaxed);
            // In musl, and in glibc from 2.41, `abort` skips the handler if the signal is blocked. But a thread that
            // unblocks it may take one that is meant for the program, which only a limit makes the smaller risk.
            if budget::has_memory_limit() {
                mask::unblock_abort();
            }
        }
    }

    /// The calling thread's job, if it may be parked.
    pub(super) fn job_of_this_thread(&self) -> Option<Job> {
        JOBS.into_iter().find(|&job| self.tids[job as usize].load(Relaxed) == thread::tid())
    }
}
