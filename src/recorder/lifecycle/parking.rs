//! Parking a background thread for good, in place of the abort that follows a failed allocation.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::global::Recorder;
use super::parkable::Parkable;
use crate::sys::{stderr, thread};

/// In the handler of an `abort`: never returns if a background thread is aborting for lack of memory.
pub(super) fn park_background_thread(recorder: &Recorder) {
    if io::Error::last_os_error().kind() != io::ErrorKind::OutOfMemory {
        return;
    }
    let (Parkable { maintenance_tid, writer_tid, is_maintenance_parked, .. }, tid) =
        (&recorder.parkable, thread::tid());
    if let Some(writer) = recorder.recording.writer.as_ref().filter(|_| tid == writer_tid.load(Relaxed)) {
        writer.give_up_for_memory();
    } else if tid == maintenance_tid.load(Relaxed) {
        is_maintenance_parked.store(true, Relaxed);
        stderr::write(b"aftertrace: the process is out of memory; triggers and caught panics leave no more dumps\n");
    } else {
        return;
    }
    loop {
        std::thread::sleep(Duration::MAX);
    }
}
