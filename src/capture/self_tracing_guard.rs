//! Telling the recorder's own work from the program's, since the allocator and the compiler's hooks see both.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};

use aftertrace_core::sys::keeping_errno;

use crate::sys::{mask, thread};

thread_local! {
    // It is atomic because a signal handler's hooks read it.
    static IN_RECORDER: AtomicBool = const { AtomicBool::new(false) };
}

/// Whether this thread is doing the recorder's work.
#[inline(always)]
pub(crate) fn is_in_recorder() -> bool {
    IN_RECORDER.with(|flag| flag.load(Relaxed))
}

/// While this lives, the thread's allocations and hooks are neither recorded nor counted as lost.
#[must_use]
pub(crate) struct SelfTracingGuard {
    was: bool,
}

impl SelfTracingGuard {
    pub(crate) fn begin() -> SelfTracingGuard {
        let was = is_in_recorder();
        set(true);
        SelfTracingGuard { was }
    }
}

impl Drop for SelfTracingGuard {
    fn drop(&mut self) {
        set(self.was);
    }
}

fn set(is_inside: bool) {
    // The compiler assumes that the allocator reads none of our memory. The fences pair with the load in `is_in_recorder`.
    compiler_fence(SeqCst);
    IN_RECORDER.with(|flag| flag.store(is_inside, Relaxed));
    compiler_fence(SeqCst);
}

/// Whether a thread that has not recorded yet is one of the recorder's. If so, nothing that it does is recorded from now
/// on. The standard library allocates on a new thread before the thread's body runs, so only the thread's name and signal
/// mask can tell.
#[cold]
#[inline(never)]
pub(super) fn detect_recorder_thread() -> bool {
    thread_local!(static ASKED: AtomicBool = const { AtomicBool::new(false) });
    let is_named = || thread::with_name(false, |name| name.starts_with("aftertrace"));
    if !ASKED.with(|asked| asked.swap(true, Relaxed)) && keeping_errno(|| mask::blocks_signals() && is_named()) {
        set(true);
    }
    is_in_recorder()
}
