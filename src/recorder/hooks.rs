//! The process's one recorder, and how a panic, a signal, an exit and a fork find it.

use std::ops::Range;
use std::panic::PanicHookInfo;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use aftertrace_core::wire::live::LiveLayout;

use super::desk::Desk;
use super::error::warn;
use super::exit::Departure;
use super::panics::Panics;
use super::recording::Recording;
use super::{crash, exit, keeper};
use crate::capture::{self, Filter, shared};
use crate::sys::process::{self, AtExit};
use crate::sys::{Leaked, mask};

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
    /// An exit that has been left to the keeper.
    departure: OnceLock<Departure>,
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

/// What must come before a start takes that lock: another thread may fork meanwhile, or start from within the loader.
pub(super) fn prepare() {
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if !IS_PREPARED.swap(true, Relaxed) {
        process::call_after_fork(after_fork);
        process::stay_loaded();
    }
}

pub(super) fn has_started() -> bool {
    RECORDER.get().is_some()
}

pub(super) fn first_site() -> u32 {
    FIRST_SITE.load(Relaxed)
}

/// The recorder, unless this is a child that was made without the C library's `fork`.
pub(super) fn own() -> Option<&'static Recorder> {
    RECORDER.get().filter(|it| it.recording.stem.pid == std::process::id())
}

/// As [`own`], unless it has been shut down.
pub(super) fn current() -> Option<&'static Recorder> {
    own().filter(|it| !it.is_shut_down.load(Relaxed))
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
            departure: OnceLock::new(),
        }))
    }

    /// The keeper thread's body.
    pub(super) fn keep(&self) {
        keeper::run(&self.recording, &self.desk, || self.departure.get().is_some());
        self.departure.get().inspect(|departure| exit::at_exit(&self.recording, &self.desk, &self.panics, departure));
    }

    fn close_at_exit(&self, departure: Departure) {
        let recording = &self.recording;
        if !recording.claim_closing() {
            exit::wait_until_closed(recording);
        } else if recording.has_ended() {
            recording.note_closed();
        } else if mask::may_be_in_handler() {
            // Programs do call `exit` there, with little stack, and perhaps with the allocator's lock held.
            recording.state.suspected_at_ns.store(0, Relaxed);
            recording.sketch_ending(&departure.moment);
            self.departure.get_or_init(|| departure);
            recording.shared.allocator.background_work.notify_all();
            exit::wait_until_closed(recording);
        } else {
            exit::at_exit(recording, &self.desk, &self.panics, &departure);
        }
    }

    /// The addresses of the live file, if there is one. A forked child has a hole there.
    fn mapping(&self) -> Option<Range<usize>> {
        let Recording { shared, settings, file, .. } = &self.recording;
        let start = shared.live.header().as_ptr().addr();
        file.path.as_ref().map(|_| start..start + 8 * LiveLayout::within(settings.memory).words())
    }

    /// Makes this the process's recorder. A forked child has inherited the hooks, so each is installed only once.
    pub(super) fn take_office(&'static self) {
        static HAS_EXIT_HOOK: AtomicBool = AtomicBool::new(false);
        static HAS_PANIC_HOOK: AtomicBool = AtomicBool::new(false);
        RECORDER.set(Some(self));
        if !HAS_EXIT_HOOK.swap(true, Relaxed) {
            process::call_at_exit::<Recorder>();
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
    recording.shared.allocator.freeze();
    earlier(info);
    if !(crash::IS_HANDLED && recording.settings.dump_on_signal) {
        exit::end(recording, desk, &panic.ending(), Some(panic.serial), true).unwrap_or_else(warn);
    }
}

impl AtExit for Recorder {
    fn run(status: Option<i32>) {
        crash::yield_to_crash();
        own().inspect(|recorder| recorder.close_at_exit(Departure::here(status)));
        // A thread that has crashed meanwhile may find the live file gone, so its dump must be completed.
        crash::yield_to_crash();
    }
}

impl crash::Current for Recorder {
    fn get() -> Option<(&'static Recording, &'static Panics, &'static crash::Plan)> {
        current().map(|recorder| (&recorder.recording, &recorder.panics, &recorder.plan))
    }

    /// A child may record before [`after_fork`] has run: from an older fork handler, or because it was made by the
    /// system call alone. That record goes to waste, and no more are begun.
    fn repair(address: usize) -> bool {
        let parents = RECORDER.get().filter(|_| own().is_none());
        let Some(hole) = parents.and_then(Recorder::mapping).filter(|it| it.contains(&address)) else { return false };
        shared::set(None);
        capture::reset_callsites(None);
        process::fill_hole(hole) || process::fill_hole(address..address + 1)
    }
}

/// Leaves a forked child as if it had never started to record.
extern "C" fn after_fork() {
    CONTROL.set(None);
    crash::forget_crash();
    let Some(recorder) = RECORDER.get() else { return };
    RECORDER.set(None);
    shared::set(None);
    capture::forget_parent();
    capture::reset_callsites(None);
    FIRST_SITE.store(recorder.recording.shared.next_site(), Relaxed);
    recorder.mapping().map(process::fill_hole);
}
