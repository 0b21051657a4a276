//! Parking a background thread for good, in place of the abort that follows a failed allocation.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::global::Recorder;
use super::parkable::Job;
use crate::recorder::stream::WriterThread;
use crate::sys::stderr;

/// In the handler of an `abort`: never returns if a background thread is aborting for lack of memory.
pub(super) fn park_background_thread(recorder: &Recorder) {
    if io::Error::last_os_error().kind() != io::ErrorKind::OutOfMemory {
        return;
    }
    match recorder.parkable.job_of_this_thread() {
        None => return,
        Some(Job::Writer) => recorder.recording.writer.iter().for_each(WriterThread::give_up_for_memory),
        Some(Job::Recovery) => recorder.recovery.give_up_for_memory(),
        Some(Job::Maintenance) => {
            recorder.parkable.is_maintenance_parked.store(true, Relaxed);
            // Neither an exit nor a panic may leave work to it from now on.
            recorder.has_maintenance_thread.store(false, Relaxed);
            recorder.dump_queue.thaw();
            stderr::write(
                b"aftertrace: the process is out of memory; triggers and caught panics leave no more dumps\n",
            );
        }
    }
    loop {
        std::thread::sleep(Duration::MAX);
    }
}
