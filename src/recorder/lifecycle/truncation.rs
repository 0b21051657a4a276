//! Surviving a live file that someone truncates, as a script that frees space may.
//!
//! Touching the lost pages raises SIGBUS. The handler replaces the whole mapping with private zeros, so that the write
//! can complete. The tables are gone with that, so the recording stops.

use super::global::{self, LIFECYCLE, Recorder};
use super::state::Event;
use crate::capture::{self, shared};
use crate::sys::{process, stderr};

/// Repairs a fault at `address` if it is in the live file, and says whether it did. It runs in a signal handler.
pub(super) fn repair_fault(address: usize) -> bool {
    let Some(Recorder { recording, .. }) = global::recorder() else { return false };
    let Some(mapping) = recording.file.addresses().filter(|mapping| mapping.contains(&address)) else { return false };
    switch_off();
    let is_repaired = process::replace_with_zeros(recording.shared.live.header(), mapping.len());
    recording.shared.allocator.background_work.notify_all();
    is_repaired
}

/// Ends the recording, with a warning, if the live file has lost its contents. It does not allocate.
pub(super) fn stop_if_truncated(recorder: &Recorder) {
    if recorder.recording.shared.live.is_intact() || LIFECYCLE.apply(Event::End).is_err() {
        return;
    }
    switch_off();
    stderr::write(b"aftertrace: the live file was truncated; its records are lost, and recording has stopped\n");
    recorder.recording.finish_outputs();
    recorder.recording.file.remove();
    let _is_ending = LIFECYCLE.apply(Event::ShutDown);
}

fn switch_off() {
    shared::set(None);
    capture::reset_callsites(None);
}
