//! Ending a recording in good order: at exit, on `shutdown`, and for a panic that is about to abort.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::desk::Desk;
use super::error::{Error, warn};
use super::panics::Panics;
use super::recording::Recording;
use super::settings::DumpAtExit;
use super::streamer::Streamer;
use crate::capture::self_tracing_guard::SelfTracingGuard;

/// What Rust exits with when `main` has unwound.
const PANIC_STATUS: i32 = 101;
/// How long a thread waits for another to close the recording, before it sees to the outputs and goes on.
const PATIENCE: Duration = Duration::from_secs(10);

/// What is known of the thread on which `main` has returned, or `exit` was called.
pub(super) struct Departure {
    status: Option<i32>,
    is_panicking: bool,
    pub(super) moment: EndingBlock<&'static str>,
}

impl Departure {
    pub(super) fn here(status: Option<i32>) -> Departure {
        let moment = Recording::ending_here(Cause::Exit { status });
        Departure { status, is_panicking: std::thread::panicking(), moment }
    }
}

/// Closes the recording for an exit, on any thread.
pub(super) fn at_exit(recording: &Recording, desk: &Desk, panics: &Panics, departure: &Departure) {
    let _guard = SelfTracingGuard::begin();
    let &Departure { status, is_panicking, ref moment } = departure;
    // A program's own hook may call `exit`, with any status.
    let may_be_panic = status == Some(PANIC_STATUS) || is_panicking;
    let panic = may_be_panic.then(|| panics.with_last(moment.thread, |panic| panic.cloned())).flatten();
    let ended = match &panic {
        Some(panic) => end(recording, desk, &panic.ending(), Some(panic.serial), true),
        None => {
            let failed = status.is_some_and(|status| status != 0);
            let when = recording.settings.dump_at_exit;
            let dumps = when == DumpAtExit::Always || when == DumpAtExit::Failure && failed;
            end(recording, desk, moment, None, dumps)
        }
    };
    ended.unwrap_or_else(warn);
    recording.note_closed();
}

/// Waits for the thread that is closing the recording. A signal handler may call it. If that thread is stuck, the live
/// file stays.
pub(super) fn wait_until_closed(recording: &Recording) {
    const STEP: Duration = Duration::from_millis(1);
    for _ in 0..PATIENCE.as_millis() / STEP.as_millis() {
        if recording.is_closed() {
            return;
        }
        std::thread::sleep(STEP);
    }
    recording.streamer.as_ref().map(Streamer::finish);
}

/// Stores the ending, completes the dumps and the outputs, and removes the live file unless it is the only copy.
/// `panic` is the serial of the panic that is the cause.
pub(super) fn end(
    recording: &Recording,
    desk: &Desk,
    ending: &EndingBlock<&str>,
    panic: Option<u64>,
    dumps: bool,
) -> Result<(), Error> {
    let _guard = SelfTracingGuard::begin();
    let allocator = &recording.shared.allocator;
    panic.inspect(|&serial| recording.unsuppress_panic(serial));
    recording.end(ending);
    if dumps {
        allocator.freeze();
    }
    let mut work = desk.close(recording, panic);
    // Closing the desk may have counted more triggers.
    recording.end(ending);
    let is_needless = !dumps || {
        let dumped = match (work.as_mut(), panic) {
            (Some(work), Some(serial)) => work.dump_fatal(recording, serial, ending),
            _ => recording.dump(ending, DumpKind::of_ending(ending.cause)),
        };
        allocator.thaw();
        recording.announce(dumped, &recording.fate_without_dump()).is_some()
    };
    drop(work);
    let suppressed = recording.state.suppressed.load(Relaxed);
    if suppressed > 0 && !dumps {
        warn(format_args!("triggers and caught panics that got no dump of their own: {suppressed}"));
    }
    let is_drained = recording.streamer.as_ref().is_none_or(|streamer| streamer.finish());
    if is_needless {
        recording.file.remove();
    }
    is_drained.then_some(()).ok_or_else(|| Error::new("an output is stalled; it lacks the last records"))
}
