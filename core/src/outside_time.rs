//! The time on another process's clock.
//!
//! A reader cannot use its own counter or monotonic clock: the process may have chosen the other one, have corrected the
//! counter after a suspend, or live in another time namespace. Only the wall clock is the same for both.

use crate::atomic::Ordering::Relaxed;
use crate::ring::Live;
use crate::sys::clock::{self, TickRate};
use crate::wire::Ticks;
use crate::wire::status::{SyncPoint, at};

/// The process's last heartbeat, advanced by the wall-clock time that has passed since.
pub(crate) fn now(live: Live<'_>) -> SyncPoint {
    let start = SyncPoint::decode(|index| live.status()[at::START + index].load(Relaxed));
    let last = live.last_heartbeat().unwrap_or(start);
    let rate = TickRate::between(start, last).unwrap_or(TickRate::NANOSECONDS);
    let elapsed_ns = clock::unix_ns().saturating_sub(last.unix_ns);
    SyncPoint {
        ticks: Ticks(last.ticks.0.saturating_add(rate.ticks(elapsed_ns))),
        monotonic_ns: last.monotonic_ns.saturating_add(elapsed_ns),
        unix_ns: last.unix_ns + elapsed_ns,
    }
}
