//! Letting the program end with its own status when no memory is left for the recorder.

use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::wire::status::EndingBlock;

use super::crash;
use super::global::Recorder;
use crate::recorder::budget;
use crate::sys::stderr;

/// Whether an ending must be saved by [`save_ending`]. A parked maintenance thread may hold the queue of dumps.
pub(super) fn is_short(recorder: &Recorder) -> bool {
    recorder.parkable.is_maintenance_parked.load(Relaxed) || budget::is_short_of_memory() || !budget::can_allocate()
}

/// Saves an ending without allocating. The queued dumps are left out, and the cap on dumps waits for the next start.
pub(super) fn save_ending(recorder: &Recorder, ending: &EndingBlock<&str>, writes_dump: bool) {
    let recording = recorder.recording;
    recorder.ending.set(&recorder.dump_writer.with_suppressed(ending));
    if writes_dump {
        recording.shared.allocator.freeze();
        if !crash::dump_without_allocating(ending) {
            stderr::write(
                b"aftertrace: the process is out of memory; the recording stays in its live file, if it has one\n",
            );
        }
        recording.shared.allocator.thaw();
    }
    if !recording.finish_outputs() {
        stderr::write(b"aftertrace: an output is stalled; it lacks the last records\n");
    }
    recorder.recovery.end();
    if !writes_dump {
        recording.file.remove();
    }
}
