//! Makes `tracing` and `log` forget which callsites and levels they have cached as disabled, when the filter changes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use tracing_core::subscriber::NoSubscriber;
use tracing_core::{Dispatch, callsite, dispatcher};

use crate::capture::on_filter_change;
use crate::recorder;
use crate::sys::{process, stderr};

/// The longest that a fork waits for a rebuild, a rebuild for a fork, or a forked child for its own rebuild.
const MAX_WAIT: Duration = Duration::from_millis(500);

// A rebuild takes locks in `tracing` and in other layers, which a child would inherit locked. So a fork and a rebuild
// exclude each other: each announces itself here and then reads the other's variable. SeqCst pairs those accesses.
static IS_REBUILDING: AtomicBool = AtomicBool::new(false);
static FORKS_IN_PROGRESS: AtomicU32 = AtomicU32::new(0);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

/// Makes each later change of filter rebuild the caches. They are left alone in a program that uses neither the
/// subscriber nor the layer. A program that uses one is expected to call `init`.
pub(super) fn follow_filter() {
    static IS_FOLLOWING: AtomicBool = AtomicBool::new(false);
    static ON_CHANGE: fn() = on_change;
    if cfg!(aftertrace_off) {
        return;
    }
    on_filter_change(&ON_CHANGE);
    if !IS_FOLLOWING.swap(true, Relaxed) {
        process::call_around_fork(before_fork, after_fork_in_parent, after_fork_in_child);
        recorder::expect_init();
    }
}

/// The recorder makes one change of filter at a time.
fn on_change() {
    wait_until(|| {
        IS_REBUILDING.store(true, SeqCst);
        let may_start = FORKS_IN_PROGRESS.load(SeqCst) == 0;
        IS_REBUILDING.store(may_start, SeqCst);
        may_start
    });
    if IS_FORKED_CHILD.load(Relaxed) {
        rebuild_with_timeout();
    } else {
        rebuild();
    }
    IS_REBUILDING.store(false, SeqCst);
}

fn rebuild() {
    #[cfg(feature = "log")]
    let level_before = tracing_core::LevelFilter::current();
    // While `tracing` knows of only one subscriber, a rebuild asks the calling thread's default, and may race with a
    // callsite's first use. Creating a second subscriber mends both. That takes a write lock, so a forked child, where
    // a reader may have vanished, does it only on a thread without a default.
    if !IS_FORKED_CHILD.load(Relaxed) || dispatcher::get_default(Dispatch::is::<NoSubscriber>) {
        drop(Dispatch::new(NoSubscriber::new()));
    }
    callsite::rebuild_interest_cache();
    #[cfg(feature = "log")]
    super::log::raise_max_level(level_before, tracing_core::LevelFilter::current());
}

/// In a forked child, a lock of `tracing` may belong to a thread that no longer exists. There is no way to test for
/// that, so another thread makes the attempt. While that thread is stuck, no further attempt is made.
fn rebuild_with_timeout() {
    static IS_ATTEMPTING: AtomicBool = AtomicBool::new(false);
    if IS_ATTEMPTING.load(Relaxed) {
        return;
    }
    let (done, is_done) = mpsc::channel::<()>();
    let default = dispatcher::get_default(|default| (!default.is::<NoSubscriber>()).then(|| default.clone()));
    let attempt = move || {
        IS_ATTEMPTING.store(true, Relaxed);
        let _default = default.as_ref().map(dispatcher::set_default);
        rebuild();
        IS_ATTEMPTING.store(false, Relaxed);
        drop(done);
    };
    match process::without_signals(|| thread::Builder::new().name("aftertrace-fork".into()).spawn(attempt)) {
        Ok(_) if is_done.recv_timeout(MAX_WAIT) == Err(mpsc::RecvTimeoutError::Timeout) => stderr::write(
            b"aftertrace: `tracing` seems to have been locked when this process was forked; the spans and events that \
              it had disabled may stay disabled\n",
        ),
        Ok(attempt) => drop(attempt.join()),
        Err(_) => stderr::write(b"aftertrace: cannot start a thread, so `tracing` does not follow the new filter\n"),
    }
}

extern "C" fn before_fork() {
    FORKS_IN_PROGRESS.fetch_add(1, SeqCst);
    wait_until(|| !IS_REBUILDING.load(SeqCst));
}

extern "C" fn after_fork_in_parent() {
    let _was_registered_during_the_fork = FORKS_IN_PROGRESS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

extern "C" fn after_fork_in_child() {
    FORKS_IN_PROGRESS.store(0, SeqCst);
    IS_REBUILDING.store(false, SeqCst);
    IS_FORKED_CHILD.store(true, Relaxed);
}

/// Gives up after [`MAX_WAIT`], since a signal handler may fork on the very thread that is rebuilding.
fn wait_until(mut is_ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_ready() && start.elapsed() < MAX_WAIT {
        thread::sleep(Duration::from_micros(50));
    }
}
