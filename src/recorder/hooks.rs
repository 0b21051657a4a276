//! The process's one recorder, and how a panic, a signal, an exit and a fork find it.

use std::panic::PanicHookInfo;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::desk::Desk;
use super::error::warn;
use super::panics::Panics;
use super::recording::Recording;
use super::{crash, exit};
use crate::record::{self, Filter, shared};
use crate::sys::Leaked;
use crate::sys::process::{self, AtExit};
use crate::wire::live::Layout;

static RECORDER: Leaked<Recorder> = Leaked::none();
/// A forked child makes a new one, since a thread that held the parent's is not there to release it.
static CONTROL: Leaked<Mutex<Filters>> = Leaked::none();
/// Above the ids of all sites that a forked child has inherited.
static FIRST_SITE: AtomicU32 = AtomicU32::new(1);

/// Every filter that has been in force, since threads may still be reading any of them.
pub(super) type Filters = Vec<&'static Filter>;

/// A recording, with what its hooks need.
pub(super) struct Recorder {
    pub(super) recording: Recording,
    pub(super) desk: Desk,
    pub(super) is_shut_down: AtomicBool,
    panics: Panics,
    plan: crash::Plan,
}

/// The lock that starting, changing the filter and shutting down take.
pub(super) fn control() -> MutexGuard<'static, Filters> {
    loop {
        match CONTROL.get() {
            Some(mutex) => return mutex.lock().unwrap_or_else(PoisonError::into_inner),
            None => CONTROL.replace(None, Some(Box::leak(Box::default()))),
        };
    }
}

pub(super) fn has_started() -> bool {
    RECORDER.get().is_some()
}

pub(super) fn first_site() -> u32 {
    FIRST_SITE.load(Relaxed)
}

/// The recorder, unless it has been shut down, or this is a child that was made without the C library's `fork`.
pub(super) fn current() -> Option<&'static Recorder> {
    RECORDER.get().filter(|it| it.recording.stem.pid == std::process::id() && !it.is_shut_down.load(Relaxed))
}

impl Recorder {
    pub(super) fn new(recording: Recording) -> &'static Recorder {
        let (plan, is_shut_down) = (crash::Plan::new(&recording), AtomicBool::new(false));
        Box::leak(Box::new(Recorder {
            recording,
            desk: Desk::default(),
            is_shut_down,
            panics: Panics::default(),
            plan,
        }))
    }

    /// Makes this the process's recorder. A forked child has inherited the hooks, so each is installed only once.
    pub(super) fn take_office(&'static self) {
        static HAS_EXIT_HOOKS: AtomicBool = AtomicBool::new(false);
        static HAS_PANIC_HOOK: AtomicBool = AtomicBool::new(false);
        RECORDER.set(Some(self));
        if !HAS_EXIT_HOOKS.swap(true, Relaxed) {
            process::call_at_exit::<Recorder>();
            process::call_after_fork(after_fork);
        }
        let settings = &self.recording.settings;
        // A thread that is panicking may not change the hook.
        if settings.dump_on_panic && !std::thread::panicking() && !HAS_PANIC_HOOK.swap(true, Relaxed) {
            let earlier = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |info| on_panic(info, &earlier)));
        }
        if settings.dump_on_signal {
            crash::watch::<Recorder>();
        }
    }
}

fn on_panic(info: &PanicHookInfo<'_>, earlier: &dyn Fn(&PanicHookInfo<'_>)) {
    let recorder = current().filter(|it| it.recording.settings.dump_on_panic && !it.recording.has_ended());
    let Some((Recorder { recording, desk, .. }, panic)) = recorder.and_then(|it| Some((it, it.panics.note(info)?)))
    else {
        return earlier(info);
    };
    if cfg!(panic = "unwind") {
        desk.post(recording, panic);
        return earlier(info);
    }
    // The earlier hook may take long over a backtrace.
    recording.shared.supply.freeze();
    earlier(info);
    if !(crash::IS_HANDLED && recording.settings.dump_on_signal) {
        exit::end(recording, desk, &panic.ending(), Some(panic.serial), true).unwrap_or_else(warn);
    }
}

impl AtExit for Recorder {
    fn run(status: Option<i32>) {
        crash::yield_to_crash();
        if let Some(Recorder { recording, desk, panics, .. }) = current().filter(|it| !it.recording.has_ended()) {
            exit::at_exit(recording, desk, panics, status);
        }
    }
}

impl crash::Current for Recorder {
    fn get() -> Option<(&'static Recording, &'static Panics, &'static crash::Plan)> {
        current().map(|recorder| (&recorder.recording, &recorder.panics, &recorder.plan))
    }
}

/// Leaves a forked child as if it had never started to record.
extern "C" fn after_fork() {
    CONTROL.set(None);
    crash::forget_crash();
    let Some(Recorder { recording, .. }) = RECORDER.get() else { return };
    RECORDER.set(None);
    shared::set(None);
    record::forget_parent();
    record::reset_callsites(None);
    FIRST_SITE.store(recording.shared.next_site(), Relaxed);
    if recording.file.path.is_some() {
        process::fill_hole(recording.shared.live.header(), Layout::within(recording.settings.memory).words());
    }
}
