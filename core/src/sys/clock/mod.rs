//! The recording's clock: the processor's counter where it can be trusted, else the system's monotonic clock.

mod counter;
mod rate;
mod steady;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

pub use counter::counter;
pub use rate::TickRate;
use steady::Steady;

use crate::wire::Ticks;
use crate::wire::status::SyncPoint;

/// Set before recording starts, which publishes it.
static USES_COUNTER: AtomicBool = AtomicBool::new(false);
static STEADY: Steady = Steady::new();

/// Decides which clock to use: the counter if that `is_allowed` and can be trusted.
pub fn choose(is_allowed: bool) {
    // A forked child may choose differently from its parent, whose rate then means nothing.
    STEADY.stop();
    USES_COUNTER.store(is_allowed && counter::is_trusted(), Relaxed);
}

/// From now on, hides jumps of the counter against the monotonic clock. `rate` is the counter's.
pub fn keep_steady(rate: TickRate) {
    STEADY.start(rate, read_together());
}

/// Whether the recording's clock is the processor's counter.
#[inline]
pub fn uses_counter() -> bool {
    USES_COUNTER.load(Relaxed)
}

/// Two readings of [`counter`] that are closer than this have no jump between them that needs to be hidden. It is 0 if
/// the counter is not used.
#[inline]
pub fn window() -> u32 {
    if uses_counter() { STEADY.window() } else { 0 }
}

/// What is added to the [`counter`] to get the recording's ticks.
#[inline(always)]
pub fn offset() -> u64 {
    STEADY.offset()
}

/// As [`now`], but it notices even a short jump of the counter.
pub fn now_checked() -> Ticks {
    if uses_counter() { Ticks(STEADY.check(read_together).0) } else { now() }
}

/// The recording's clock.
#[inline]
pub fn now() -> Ticks {
    if !uses_counter() {
        return Ticks(monotonic_ns());
    }
    let ticks = counter().0.wrapping_add(offset());
    if STEADY.needs_check(ticks) { sync_point().ticks } else { Ticks(ticks) }
}

/// Reads all three clocks.
#[cold]
pub fn sync_point() -> SyncPoint {
    let (ticks, monotonic_ns) = if uses_counter() { STEADY.check(read_together) } else { [monotonic_ns(); 2].into() };
    SyncPoint { ticks: Ticks(ticks), monotonic_ns, unix_ns: unix_ns() }
}

/// Reads the counter and the monotonic clock. Of a few tries it takes the quickest, which nothing interrupted.
fn read_together() -> (u64, u64) {
    let mut best = (u64::MAX, (0, 0));
    for _ in 0..4 {
        let (before, monotonic_ns, after) = (counter().0, monotonic_ns(), counter().0);
        let took = after.wrapping_sub(before);
        if took <= best.0 {
            best = (took, (before.wrapping_add(took / 2), monotonic_ns));
        }
    }
    best.1
}

/// The wall clock.
pub fn unix_ns() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64)
}

/// Nanoseconds that only go forward.
#[cfg(unix)]
pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec` of ours.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds that only go forward.
#[cfg(not(unix))]
pub fn monotonic_ns() -> u64 {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_nanos() as u64
}
