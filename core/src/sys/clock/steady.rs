//! Keeping the counter in step with the monotonic clock.
//!
//! Across a suspend or the migration of a virtual machine, the counter may run on, stop or start again from 0, whatever the
//! monotonic clock does. The recording's ticks are therefore the counter plus an offset, which absorbs each jump.
//! So readers see one clock that is nearly a straight line.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::rate::TickRate;

/// A reading that is this far from the last check, or before it, is checked. Heartbeats check more often.
const CHECK_AFTER_NS: u64 = 250_000_000;
/// The clocks have jumped apart if they differ by this much, plus an eighth of the time since the last check. NTP may
/// slew the monotonic clock by a twelfth.
const JUMP_NS: u64 = 10_000_000;

/// Any thread or signal handler may use it. It takes no lock.
pub(super) struct Steady {
    offset: AtomicU64,
    /// The [`TickRate`], or 0 while nothing is checked.
    rate: AtomicU64,
    window: AtomicU32,
    check_after: AtomicU64,
    last_ticks: AtomicU64,
    last_monotonic_ns: AtomicU64,
    /// The ticks minus the monotonic clock in ticks, at the last check. It drifts only slowly.
    skew: AtomicU64,
}

impl Steady {
    pub(super) const fn new() -> Steady {
        Steady {
            offset: AtomicU64::new(0),
            rate: AtomicU64::new(0),
            window: AtomicU32::new(0),
            check_after: AtomicU64::new(u64::MAX),
            last_ticks: AtomicU64::new(0),
            last_monotonic_ns: AtomicU64::new(0),
            skew: AtomicU64::new(0),
        }
    }

    /// Starts checking, from a reading of the counter and the monotonic clock.
    pub(super) fn start(&self, rate: TickRate, (counter, monotonic_ns): (u64, u64)) {
        self.accept(rate, counter.wrapping_add(self.offset()), monotonic_ns);
        self.check_after.store(rate.ticks(CHECK_AFTER_NS), Relaxed);
        self.window.store(u32::try_from(rate.ticks(JUMP_NS / 5 * 4)).unwrap_or(u32::MAX), Relaxed);
        self.rate.store(rate.0, Relaxed);
    }

    pub(super) fn stop(&self) {
        self.rate.store(0, Relaxed);
        self.check_after.store(u64::MAX, Relaxed);
    }

    #[inline(always)]
    pub(super) fn offset(&self) -> u64 {
        self.offset.load(Relaxed)
    }

    /// Somewhat fewer ticks than the shortest jump.
    #[inline]
    pub(super) fn window(&self) -> u32 {
        self.window.load(Relaxed)
    }

    /// Whether `ticks` may lie after a jump that no check has seen.
    #[inline(always)]
    pub(super) fn needs_check(&self, ticks: u64) -> bool {
        ticks.wrapping_sub(self.last_ticks.load(Relaxed)) > self.check_after.load(Relaxed)
    }

    /// Lets `read` give the counter and the monotonic clock, absorbs a jump between them, and gives the ticks with
    /// that monotonic time.
    pub(super) fn check(&self, read: impl Fn() -> (u64, u64)) -> (u64, u64) {
        loop {
            // The offset is loaded first, so a thread that sleeps through another's correction cannot repeat it.
            let (offset, rate) = (self.offset(), TickRate(self.rate.load(Relaxed)));
            let (counter, monotonic_ns) = read();
            let ticks = counter.wrapping_add(offset);
            if rate.0 == 0 {
                return (ticks, monotonic_ns);
            }
            // Acquire: pairs with the release in `accept`, so that the skew is no older than this time.
            let elapsed_ns = monotonic_ns.abs_diff(self.last_monotonic_ns.load(Acquire));
            let jump = ticks.wrapping_sub(rate.ticks(monotonic_ns)).wrapping_sub(self.skew.load(Relaxed));
            if (jump as i64).unsigned_abs() <= rate.ticks(JUMP_NS + elapsed_ns / 8) {
                self.accept(rate, ticks, monotonic_ns);
                return (ticks, monotonic_ns);
            }
            if self.offset.compare_exchange(offset, offset.wrapping_sub(jump), Relaxed, Relaxed).is_ok() {
                self.accept(rate, ticks.wrapping_sub(jump), monotonic_ns);
                return (ticks.wrapping_sub(jump), monotonic_ns);
            }
        }
    }

    fn accept(&self, rate: TickRate, ticks: u64, monotonic_ns: u64) {
        self.skew.store(ticks.wrapping_sub(rate.ticks(monotonic_ns)), Relaxed);
        self.last_ticks.store(ticks, Relaxed);
        // Release: pairs with the acquire in `check`.
        self.last_monotonic_ns.store(monotonic_ns, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// A counter of 2 GHz, started at 1 s of the monotonic clock.
    fn started() -> Steady {
        let steady = Steady::new();
        steady.start(TickRate(1 << 31), (9000 * MS, 1000 * MS));
        steady
    }

    #[test]
    fn a_counter_that_runs_on_stops_or_restarts_is_put_back_in_step() {
        for counter in [19_200 * MS, 9001 * MS, 4 * MS] {
            let steady = started();
            assert_eq!(steady.check(|| (counter, 1100 * MS)).0, 9200 * MS, "{counter}");
            assert_eq!(steady.check(|| (counter + 60 * MS, 1130 * MS)).0, 9260 * MS, "{counter}");
        }
    }

    #[test]
    fn slewing_and_a_long_stop_of_the_process_are_no_jumps() {
        let steady = started();
        assert_eq!(steady.check(|| (9200 * MS, 1108 * MS)).0, 9200 * MS);
        assert_eq!(steady.check(|| (7_209_200 * MS, 3_603_000 * MS)).0, 7_209_200 * MS);
    }

    #[test]
    fn only_readings_soon_after_a_check_are_trusted() {
        assert_eq!([8999, 9000, 9500, 9501].map(|ms| started().needs_check(ms * MS)), [true, false, false, true]);
    }
}
