//! The latest panics. When one happens, nobody knows yet whether it will end the process.

use std::collections::VecDeque;
use std::panic::PanicHookInfo;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use aftertrace_core::trace::conventions::PANIC_TARGET;
use aftertrace_core::trace::{Cause, Level, SiteKind};
use aftertrace_core::wire::status::EndingBlock;
use aftertrace_core::wire::{ThreadNumber, text};

use crate::capture::self_tracing_guard::SelfTracingGuard;
use crate::capture::{self, Callsite, FieldMeta, Meta, Name};
use crate::recorder::polling::poll_for;
use crate::recorder::recording::Recording;
use crate::sys::thread;
use crate::value::with_buffer;

/// How many threads' last panics are kept.
const KEPT: usize = 32;
const MESSAGE_BYTES: usize = 2048;

#[derive(Clone)]
pub(crate) struct Panic {
    /// Its place among the process's panics, from 1.
    pub(crate) serial: u64,
    without_text: EndingBlock<&'static str>,
    location: String,
    message: String,
}

impl Panic {
    pub(crate) fn ending(&self) -> EndingBlock<&str> {
        EndingBlock { location: &self.location, message: &self.message, ..self.without_text }
    }
}

/// Each thread's last panic.
#[derive(Default)]
pub(crate) struct RecentPanics {
    /// The oldest is first. A signal handler takes this lock, so it is the standard library's.
    kept: Mutex<VecDeque<Panic>>,
    /// The ids of the threads that panicked last, by serial.
    tids: [AtomicU64; KEPT],
}

impl RecentPanics {
    /// Whether the calling thread is among the last to have panicked. It takes no lock and reads no thread-local.
    pub(crate) fn has_this_thread(&self) -> bool {
        let tid = thread::tid();
        self.tids.iter().any(|known| known.load(Relaxed) == tid)
    }

    /// Records a panic as an event, and keeps it. It gives `None` for the second panic with which Rust aborts an
    /// unwinding, so that the first one stays the cause. `test` names the test that has panicked.
    pub(crate) fn record(&self, recording: &Recording, info: &PanicHookInfo<'_>, test: Option<&str>) -> Option<Panic> {
        let _guard = SelfTracingGuard::begin();
        let payload = info.payload();
        let payload_text =
            payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let message = text::prefix(payload_text.unwrap_or("Box<dyn Any>"), MESSAGE_BYTES).to_owned();
        let location = info.location().map(ToString::to_string).unwrap_or_default();
        record_event(&message, &location, test);
        let without_text = recording.ending_here(Cause::Panic);
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let serial = kept.back().map_or(1, |last| last.serial + 1);
        let own = kept.iter().position(|panic| panic.without_text.thread == without_text.thread);
        let aborts = ["panic in a function that cannot unwind", "panic in a destructor during cleanup"];
        if own.is_some() && aborts.contains(&message.as_str()) {
            return None;
        }
        if let Some(replaced) = own.or((kept.len() == KEPT).then_some(0)) {
            kept.remove(replaced);
        }
        self.tids[serial as usize % KEPT].store(thread::tid(), Relaxed);
        let message = capture::redaction::message(&message).to_owned();
        kept.push_back(Panic { serial, without_text, location, message });
        kept.back().cloned()
    }

    /// Gives `take` the last panic of `thread`, or failing that any thread's. It does not allocate, and gives `None`
    /// rather than wait for long.
    pub(crate) fn with_last<R>(&self, thread: Option<ThreadNumber>, take: impl FnOnce(Option<&Panic>) -> R) -> R {
        let kept = poll_for(Duration::from_millis(100), || self.kept.try_lock().ok());
        take(
            kept.as_ref()
                .and_then(|kept| kept.iter().find(|panic| panic.without_text.thread == thread).or(kept.back())),
        )
    }
}

/// Records the event `panic`, as `event!` would.
fn record_event(message: &str, location: &str, test: Option<&str>) {
    static SITE: Callsite = Callsite::new(&Meta {
        kind: SiteKind::Event,
        name: Name::Literal("panic"),
        target: PANIC_TARGET,
        file: file!(),
        line: line!(),
        level: Level::Error,
        fields: &[FieldMeta::named("message"), FieldMeta::named("location"), FieldMeta::named("test")],
        ..Meta::BLANK
    });
    let Some(site) = SITE.active() else { return };
    with_buffer(3, |values| {
        values.push(0, message);
        values.push(1, location);
        if let Some(test) = test {
            values.push(2, test);
        }
        capture::event(site.id(), values.words());
    });
}
