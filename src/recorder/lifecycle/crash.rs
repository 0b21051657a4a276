//! What the recorder does about a fatal signal. The `Hooks` run in a signal handler.
//!
//! The ending goes into the live file first, so if anything after that fails, the live file serves as the dump.

use std::sync::Mutex;

use aftertrace_core::ring::SCRATCH_WORDS;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::status::EndingBlock;

use super::ending_owner::Handler;
use super::global::{self, LIFECYCLE, Recorder};
use super::state::{Event, State};
use super::{fork, parking, truncation};
use crate::recorder::dumps::{Panic, SignalSafeWriter, format_into};
use crate::sys::registers::Registers;
pub(super) use crate::sys::signals::yield_to_crash;
use crate::sys::signals::{self, Crash, OnCrash};
use crate::sys::{AtomicRef, stderr, thread};

/// Whether this platform has the handler.
pub(super) const IS_HANDLED: bool = true;

static WRITER: AtomicRef<SignalSafeWriter> = AtomicRef::none();

/// Prepares for a crash of `recorder`'s process, and installs the signal handler unless it was inherited.
pub(super) fn install(recorder: &Recorder) {
    WRITER.set(Some(Box::leak(Box::new(SignalSafeWriter::new(recorder.dump_writer)))));
    signals::watch::<Hooks>();
}

/// Notices a handler of the program's that was left by a jump, and does what its return would have done.
pub(super) fn check_for_jump(recorder: &Recorder) {
    if let Some((tid, signal)) = signals::rearm_after_jump::<Hooks>() {
        recorder.ending.leave_handler(Handler { tid, signal });
    }
}

/// Writes the dump of `ending` as a signal handler would, or reports why it cannot. It says `false` if it did neither,
/// because signals are not handled.
pub(super) fn dump_without_allocating(ending: &EndingBlock<&str>) -> bool {
    // The stack may be unable to grow.
    static SCRATCH: Mutex<[Word; SCRATCH_WORDS]> = Mutex::new([[0; 8]; SCRATCH_WORDS]);
    let writer = WRITER.get().filter(|_| global::recorder().is_some_and(|it| it.recording.settings.dump_on_signal));
    writer.zip(SCRATCH.try_lock().ok()).map(|(writer, mut scratch)| writer.dump(ending, &mut *scratch)).is_some()
}

struct Hooks;

impl OnCrash for Hooks {
    fn repair_unmapped(address: usize) -> bool {
        fork::repair_fault(address)
    }

    fn repair_truncated(address: usize) -> bool {
        truncation::repair_fault(address)
    }

    fn enter_handler(crash: Crash) {
        let recorder = global::recorder().filter(|_| global::state() == State::Recording);
        recorder.inspect(|it| it.ending.enter_handler(crash.signal, &it.recording.ending_here(cause(crash))));
    }

    fn leave_handler(signal: i32) {
        global::active_recorder().inspect(|it| it.ending.leave_handler(Handler { tid: thread::tid(), signal }));
    }

    fn before_abort() {
        global::recorder().inspect(|recorder| parking::park_background_thread(recorder));
    }

    fn save(crash: Crash, registers: Option<Registers>) {
        let recorder = global::recorder().filter(|it| it.recording.settings.dump_on_signal);
        let Some((recorder, writer)) = recorder.zip(WRITER.get()) else { return };
        if LIFECYCLE.apply(Event::Crash).is_err() {
            return;
        }
        let allocator = &recorder.recording.shared.allocator;
        allocator.freeze();
        let is_saved = with_ending(recorder, crash, |ending| {
            recorder.ending.set(&recorder.dump_writer.with_suppressed(ending));
            if let Some(((stacks, registers), ticks)) = recorder.stacks.zip(registers).zip(ending.ticks) {
                stacks.take_at_signal(&registers, ticks);
            }
            writer.dump(ending, &mut [[0; 8]; SCRATCH_WORDS])
        });
        if !recorder.recording.finish_outputs() {
            stderr::write(b"aftertrace: an output is stalled; it lacks the last records\n");
        }
        // The program may outlive the signal, and crash later.
        if is_saved {
            allocator.thaw();
        }
        let _may_have_shut_down = LIFECYCLE.apply(Event::CrashSaved);
    }
}

/// Gives `take` the ending for `crash`. For an abort during a panic, that is the panic.
fn with_ending<R>(recorder: &Recorder, crash: Crash, take: impl FnOnce(&EndingBlock<&str>) -> R) -> R {
    let mut buffer = [0; 128];
    let mut ending: EndingBlock<&str> = recorder.recording.ending_here(cause(crash));
    if crash.is_abort() && recorder.is_thread_panicking(&ending) {
        return recorder.panics.with_last(ending.thread, |panic| {
            panic.inspect(|panic| recorder.dump_writer.unsuppress_panic(panic.serial));
            take(&panic.map_or_else(|| recorder.recording.ending_here(Cause::Panic), Panic::ending))
        });
    }
    if ending.thread.is_none() {
        let tid = thread::tid();
        let note = format_args!("The thread has tid {tid}, and had either recorded nothing or begun to exit.");
        ending.message = str::from_utf8(format_into(&mut buffer, note)).unwrap_or("");
    }
    take(&ending)
}

fn cause(crash: Crash) -> Cause {
    if crash.is_overflow {
        Cause::StackOverflow
    } else {
        Cause::Signal { signal: crash.signal, address: crash.address }
    }
}
