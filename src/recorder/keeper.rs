//! The thread that looks after the live file. It is apart from the writer thread, which an output can block.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aftertrace_core::sys::clock;
use aftertrace_core::wire::status::EndingBlock;

use super::desk::Desk;
use super::error::warn;
use super::recording::Recording;

const HEARTBEAT: Duration = Duration::from_millis(100);
/// A handler that has not returned from a signal after this long has jumped out of it, and the program goes on.
const SUSPICION_NS: u64 = 5_000_000_000;

/// Keeps the clock's sync point fresh, grows the pool ahead of need, and writes dumps, until the recording has ended or
/// the thread `is_called_away`.
pub(super) fn run(recording: &Recording, desk: &Desk, is_called_away: impl Fn() -> bool) {
    let (shared, allocator) = (recording.shared, &recording.shared.allocator);
    let (mut can_grow, mut last_heartbeat) = (true, Instant::now());
    while !recording.has_ended() {
        let rings = allocator.background_work.epoch();
        if is_called_away() {
            return;
        }
        shared.beat(clock::sync_point());
        if can_grow && !allocator.grow_ahead() {
            can_grow = false;
            warn("there is no more space for the live file; the rings stay smaller, and hold less history");
        }
        let is_heartbeat = last_heartbeat.elapsed() >= HEARTBEAT;
        if is_heartbeat {
            last_heartbeat = Instant::now();
            drop_old_suspicion(recording);
        }
        desk.attend(recording, is_heartbeat);
        allocator.background_work.wait(rings, HEARTBEAT);
    }
}

fn drop_old_suspicion(recording: &Recording) {
    let is_old = |since: u64| since != 0 && clock::monotonic_ns().saturating_sub(since) > SUSPICION_NS;
    let cleared = recording.state.suspected_at_ns.fetch_update(Relaxed, Relaxed, |since| is_old(since).then_some(0));
    if cleared.is_ok() && !recording.has_ended() {
        recording.shared.live.set_ending(&EndingBlock::default());
    }
}
