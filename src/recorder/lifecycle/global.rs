//! The process's one recorder, where a panic hook, a signal handler, an exit and a fork can find it.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use aftertrace_core::wire::status::EndingBlock;

use super::control;
use super::ending::StoredEnding;
use super::parkable::Parkable;
use super::remote_filter::RemoteFilter;
use super::state::{Lifecycle, State};
use crate::observe::Stacks;
use crate::recorder::dumps::{DumpQueue, DumpWriter, RecentPanics, Recovery};
use crate::recorder::recording::Recording;
use crate::sys::AtomicRef;

pub(super) static LIFECYCLE: Lifecycle = Lifecycle::new();
static RECORDER: AtomicRef<Recorder> = AtomicRef::none();

/// A recording, with all that is needed to save it.
pub(crate) struct Recorder {
    pub(crate) recording: &'static Recording,
    pub(crate) dump_writer: &'static DumpWriter,
    pub(super) dump_queue: DumpQueue,
    pub(super) recovery: Recovery,
    pub(super) panics: RecentPanics,
    /// `None` if no native stacks are taken.
    pub(super) stacks: Option<&'static Stacks>,
    /// Whether the process is a test binary that may run several tests.
    pub(super) runs_several_tests: bool,
    pub(super) parkable: Parkable,
    pub(super) ending: StoredEnding,
    pub(super) remote_filter: RemoteFilter,
    /// Whether that thread was started, and is not parked. `init` sets it before it installs the hooks that read it.
    pub(super) has_maintenance_thread: AtomicBool,
    /// An exit from a signal handler, which leaves its work to the maintenance thread. Only the thread that began the
    /// ending sets it, so nobody blocks on it.
    pub(super) delegated_exit: OnceLock<Exit>,
}

/// What is known of the thread on which `main` has returned, or `exit` was called.
pub(super) struct Exit {
    pub(super) status: Option<i32>,
    pub(super) is_panicking: bool,
    pub(super) ending: EndingBlock<&'static str>,
}

impl Recorder {
    /// Whether the calling thread is unwinding. The standard library keeps that in a thread-local, whose first use in
    /// a shared library allocates, so it is asked only on a thread that has run this library's code.
    pub(super) fn is_thread_panicking(&self, ending: &EndingBlock<&str>) -> bool {
        (ending.thread.is_some() || self.panics.has_this_thread()) && std::thread::panicking()
    }
}

/// Makes `recorder` the process's.
pub(super) fn install(recorder: &'static Recorder) {
    RECORDER.set(Some(recorder));
}

/// In a forked child: forgets the parent's lock and recorder, and gives the recorder.
pub(super) fn uninstall() -> Option<&'static Recorder> {
    control::forget_lock();
    RECORDER.get().inspect(|_| RECORDER.set(None))
}

pub(super) fn state() -> State {
    LIFECYCLE.state()
}

/// The recorder that this process started.
pub(crate) fn recorder() -> Option<&'static Recorder> {
    RECORDER.get().filter(|it| it.recording.stem.pid == std::process::id())
}

/// As [`recorder`], unless it has been shut down.
pub(crate) fn active_recorder() -> Option<&'static Recorder> {
    recorder().filter(|_| state().records())
}

/// The parent's recorder, in a child whose fork handler has not run.
pub(super) fn inherited_recorder() -> Option<&'static Recorder> {
    RECORDER.get().filter(|_| recorder().is_none())
}
