//! Tells a program that has set up the subscriber or the layer, but never called `init`, that nothing was recorded.
//!
//! The warning waits for the exit, because a program may set up `tracing` long before it calls `init`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::recorder::config::Settings;
use crate::sys::process::{self, AtExit};
use crate::sys::stderr;

static IS_INIT_CALLED: AtomicBool = AtomicBool::new(false);
/// The process that set up `tracing`. Its forked children do not repeat the warning.
static EXPECTING_PROCESS: AtomicU32 = AtomicU32::new(0);

pub(super) fn note_init_call() {
    IS_INIT_CALLED.store(true, Relaxed);
}

/// Warns at exit unless `init` has been called by then, or the environment switches recording off. Call it once.
pub(crate) fn expect_init() {
    let mut settings = Settings::default();
    settings.override_from(|name| std::env::var_os(name), &mut Vec::new());
    if settings.enabled && !IS_INIT_CALLED.load(Relaxed) {
        EXPECTING_PROCESS.store(std::process::id(), Relaxed);
        process::stay_loaded();
        process::call_at_exit::<Warning>();
    }
}

struct Warning;

impl AtExit for Warning {
    fn run(_: Option<i32>) {
        if !IS_INIT_CALLED.load(Relaxed) && EXPECTING_PROCESS.load(Relaxed) == std::process::id() {
            // This does not allocate, since `exit` may have been called from a signal handler.
            stderr::write(
                b"aftertrace: nothing was recorded, because the program set up `subscriber()` or `layer()` but never \
                  called `aftertrace::init()`\n",
            );
        }
    }
}
