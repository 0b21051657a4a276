//! Ending a recording in good order: at exit, on `shutdown`, and for a panic that is about to abort.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::control;
use super::global::{self, Exit, LIFECYCLE, Recorder};
use super::state::Event;
use super::{crash, out_of_memory, test_harness, truncation};
use crate::capture::self_tracing_guard::SelfTracingGuard;
use crate::recorder::config::DumpAtExit;
use crate::recorder::dumps::Panic;
use crate::recorder::error::{Error, warn};
use crate::recorder::polling::poll_for;
use crate::recorder::stream::WriterThread;
use crate::sys::mask;
use crate::sys::process::{self, AtExit};

/// The status with which Rust exits when `main` has unwound.
const PANIC_STATUS: i32 = 101;
/// How long a thread waits for another to end the recording, before it completes the outputs itself and goes on.
const END_TIMEOUT: Duration = Duration::from_secs(10);

/// Installs the exit hook. A forked child inherits it.
pub(super) fn install() {
    process::call_at_exit::<ExitHook>();
}

struct ExitHook;

impl AtExit for ExitHook {
    fn run(status: Option<i32>) {
        crash::yield_to_crash();
        global::active_recorder().inspect(|recorder| on_exit(recorder, status));
        // A thread that has crashed meanwhile may find the live file gone, so it must be allowed to complete its dump.
        crash::yield_to_crash();
    }
}

fn on_exit(recorder: &Recorder, status: Option<i32>) {
    truncation::stop_if_truncated(recorder);
    let ending = recorder.recording.ending_here(Cause::Exit { status });
    let exit = Exit { status, is_panicking: recorder.is_thread_panicking(&ending), ending };
    if LIFECYCLE.apply(Event::End).is_err() {
        wait_until_ended(recorder);
    } else if mask::may_be_in_handler() {
        exit_from_handler(recorder, exit);
    } else {
        complete_exit(recorder, &exit);
    }
}

/// Programs call `exit` in signal handlers, with little stack and perhaps with the allocator's lock held. So the
/// maintenance thread does the work. Without that thread the live file stays, and the next start makes it a dump.
fn exit_from_handler(recorder: &Recorder, exit: Exit) {
    recorder.ending.set_without_text(&exit.ending);
    if recorder.has_maintenance_thread.load(Relaxed) {
        recorder.delegated_exit.get_or_init(|| exit);
        recorder.recording.shared.allocator.background_work.notify_all();
        return wait_until_ended(recorder);
    }
    recorder.recording.finish_outputs();
    if !writes_dump(recorder, &exit) {
        recorder.recording.file.remove();
    }
    let _may_have_crashed = LIFECYCLE.apply(Event::EndSaved);
}

/// Whether the settings ask for a dump of an exit that no panic caused.
fn writes_dump(recorder: &Recorder, exit: &Exit) -> bool {
    let when = recorder.recording.settings.dump_at_exit;
    when == DumpAtExit::Always || when == DumpAtExit::Failure && exit.status.is_some_and(|status| status != 0)
}

/// Does the work of an exit that has begun, on any thread.
pub(super) fn complete_exit(recorder: &Recorder, exit: &Exit) {
    let _guard = SelfTracingGuard::begin();
    // A program's own panic hook may call `exit`, with any status.
    let may_be_panic = exit.status == Some(PANIC_STATUS) || exit.is_panicking;
    let saved = if !may_be_panic {
        save_ending(recorder, &exit.ending, None, writes_dump(recorder, exit))
    } else {
        let save = |panic: Option<&Panic>| match panic {
            Some(_) if recorder.runs_several_tests && !exit.is_panicking => {
                save_ending(recorder, &EndingBlock { message: test_harness::TEST_FAILED, ..exit.ending }, None, true)
            }
            Some(panic) => save_ending(recorder, &panic.ending(), Some(panic.serial), true),
            None => save_ending(recorder, &exit.ending, None, writes_dump(recorder, exit)),
        };
        // Saving a copy lets other threads panic meanwhile, but copying allocates.
        if out_of_memory::is_short(recorder) {
            recorder.panics.with_last(exit.ending.thread, save)
        } else {
            save(recorder.panics.with_last(exit.ending.thread, |panic| panic.cloned()).as_ref())
        }
    };
    saved.unwrap_or_else(warn);
    let _may_have_crashed = LIFECYCLE.apply(Event::EndSaved);
}

/// Ends the recording for a panic that will abort the process, where no signal handler would save it.
pub(super) fn end_for_abort(recorder: &Recorder, panic: &Panic) {
    if LIFECYCLE.apply(Event::End).is_err() {
        return wait_until_ended(recorder);
    }
    save_ending(recorder, &panic.ending(), Some(panic.serial), true).unwrap_or_else(warn);
    let _may_have_crashed = LIFECYCLE.apply(Event::EndSaved);
}

/// Ends the recording for good, while the process goes on.
pub(crate) fn shut_down(recorder: &Recorder) -> Result<(), Error> {
    truncation::stop_if_truncated(recorder);
    let mut control = control::lock();
    let is_first = LIFECYCLE.apply(Event::End).is_ok();
    control.switch_off();
    drop(control);
    let saved = if is_first {
        let writes_dump = recorder.recording.settings.dump_at_exit == DumpAtExit::Always;
        save_ending(recorder, &recorder.recording.ending_here(Cause::Shutdown), None, writes_dump)
            .and_then(|()| recorder.recording.writer.as_ref().map_or(Ok(()), WriterThread::check))
    } else {
        wait_until_ended(recorder);
        Ok(())
    };
    let _may_be_shut_down = LIFECYCLE.apply(Event::ShutDown);
    saved
}

/// Waits for the thread that is ending the recording. If that thread is stuck, the live file stays. A signal handler
/// may call it.
fn wait_until_ended(recorder: &Recorder) {
    if poll_for(END_TIMEOUT, || global::state().has_ended().then_some(())).is_none() {
        recorder.recording.finish_outputs();
    }
}

/// Stores the ending, completes the dumps and the outputs, and removes the live file unless it is the only copy.
/// `panic` is the serial of the panic that is the cause.
fn save_ending(
    recorder: &Recorder,
    ending: &EndingBlock<&str>,
    panic: Option<u64>,
    writes_dump: bool,
) -> Result<(), Error> {
    let _guard = SelfTracingGuard::begin();
    if out_of_memory::is_short(recorder) {
        out_of_memory::save_ending(recorder, ending, writes_dump);
        return Ok(());
    }
    let Recorder { recording, dump_writer, .. } = *recorder;
    panic.inspect(|&serial| dump_writer.unsuppress_panic(serial));
    recorder.ending.set(&dump_writer.with_suppressed(ending));
    if writes_dump {
        recording.shared.allocator.freeze();
    }
    let mut worker = recorder.dump_queue.close(panic);
    // Closing the queue may have counted more triggers.
    let ending = &dump_writer.with_suppressed(ending);
    recorder.ending.set(ending);
    let keeps_live_file = writes_dump && {
        let dumped = match (worker.as_mut(), panic) {
            (Some(worker), Some(serial)) => worker.dump_fatal_panic(serial, ending),
            _ => dump_writer.dump(ending, DumpKind::of_ending(ending.cause)),
        };
        recording.shared.allocator.thaw();
        dump_writer.announce(dumped, &recording.fate_without_dump()).is_none()
    };
    drop(worker);
    if ending.suppressed > 0 && !writes_dump {
        warn(format_args!("triggers and caught panics that got no dump of their own: {}", ending.suppressed));
    }
    let is_drained = recording.finish_outputs();
    recorder.recovery.end();
    if !keeps_live_file {
        recording.file.remove();
    }
    is_drained.then_some(()).ok_or_else(|| Error::new("an output is stalled; it lacks the last records"))
}
