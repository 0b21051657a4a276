//! The thread that looks after the live file. It is separate from the writer thread, because an output can block.

use std::time::{Duration, Instant};

use aftertrace_core::sys::clock;

use super::global::{self, Recorder};
use super::state::State;
use super::{calibration, crash, exit, truncation};
use crate::observe::Observer;
use crate::recorder::background::Table;
use crate::recorder::budget;
use crate::recorder::retention::Retention;
use crate::sys::stderr;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// The line is whole, since memory may be what has run out.
const NO_SPACE: &str =
    "aftertrace: there is no more space for the live file; the rings stay smaller, and hold less history\n";

/// Stores heartbeats, grows the pool ahead of need, makes room in the long history, takes observations and writes the
/// queued dumps, until the recording has ended.
pub(super) fn run(recorder: &'static Recorder, table: Table) {
    let shared = recorder.recording.shared;
    let (mut can_grow, mut last_heartbeat) = (true, Instant::now());
    let (mut retention, started) = (Retention::default(), Instant::now());
    let mut observer = Observer::new(shared, recorder.recording.settings.vitals, recorder.stacks, table == Table::Own);
    loop {
        let epoch = shared.allocator.background_work.epoch();
        if let Some(exit) = recorder.delegated_exit.get() {
            return exit::complete_exit(recorder, exit);
        }
        truncation::stop_if_truncated(recorder);
        match global::state() {
            State::Starting | State::Recording => {
                shared.live.heartbeat(clock::sync_point());
                if can_grow && !shared.allocator.grow_ahead() {
                    can_grow = false;
                    stderr::write(NO_SPACE.as_bytes());
                }
                let is_heartbeat = last_heartbeat.elapsed() >= HEARTBEAT;
                if budget::is_short_of_memory() {
                    recorder.dump_queue.thaw();
                } else {
                    retention.maintain(shared, started.elapsed());
                    if shared.slow_calls.is_pending() {
                        observer.catch_up();
                    }
                    recorder.dump_queue.poll(is_heartbeat);
                    recorder.remote_filter.poll();
                    observer.poll();
                }
                if is_heartbeat {
                    last_heartbeat = Instant::now();
                    crash::check_for_jump(recorder);
                    recorder.ending.expire_handlers();
                    calibration::calibrate_if_needed(shared);
                }
            }
            // An exit may yet be delegated to this thread.
            State::Frozen | State::Ending => {}
            State::NotStarted | State::Ended | State::ShutDown | State::ForkedChild => return,
        }
        shared.allocator.background_work.wait(epoch, HEARTBEAT);
    }
}
