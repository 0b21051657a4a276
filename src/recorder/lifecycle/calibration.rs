//! Measuring the rate of the processor's counter with quanta, so that `slow` limits fire at the right duration.
//!
//! quanta calibrates once for the whole process, and spins for up to 200 ms while it holds a global cell. So only the
//! maintenance thread does it, only for a program that has a `slow` limit, and never across a fork: the cell would stay
//! locked in the child for good.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use aftertrace_core::sys::clock::{self, TickRate};

use crate::capture::shared::Shared;
use crate::recorder::polling::poll_for;

// SeqCst: these two pair with each other. Either a fork sees the calibration, or the calibration sees the fork.
static IS_CALIBRATING: AtomicBool = AtomicBool::new(false);
static FORKS_UNDER_WAY: AtomicU32 = AtomicU32::new(0);
static IS_DONE: AtomicBool = AtomicBool::new(false);

/// Replaces the rate that `init` estimated with a calibrated one, the first time that a site needs it.
pub(super) fn calibrate_if_needed(shared: &Shared) {
    if IS_DONE.load(Relaxed) || !shared.has_slow_limits.load(Relaxed) || !clock::uses_counter() {
        return;
    }
    IS_CALIBRATING.store(true, SeqCst);
    if FORKS_UNDER_WAY.load(SeqCst) == 0 {
        IS_DONE.store(true, Relaxed);
        #[cfg(not(target_family = "wasm"))]
        counter_rate(&quanta::Clock::new())
            .filter(|&rate| refines(rate, shared.tick_rate()))
            .inspect(|&rate| shared.set_tick_rate(rate));
    }
    IS_CALIBRATING.store(false, SeqCst);
}

/// Whether a calibrated rate is within a hundredth of the estimate. If not, the calibration was preempted between its
/// readings of the two clocks, which the estimate guards against.
#[cfg(not(target_family = "wasm"))]
fn refines(calibrated: TickRate, estimate: TickRate) -> bool {
    calibrated.0.abs_diff(estimate.0) <= estimate.0 / 100
}

/// The counter's rate, or `None` if `quanta` reads some other clock, as it does where a hypervisor hides the counter's
/// properties.
#[cfg(not(target_family = "wasm"))]
fn counter_rate(quanta: &quanta::Clock) -> Option<TickRate> {
    const TICKS: u64 = 1 << 32;
    let (before, raw, after) = (clock::counter(), quanta.raw(), clock::counter());
    (before.0..=after.0).contains(&raw).then(|| TickRate::new(quanta.delta_as_nanos(0, TICKS), TICKS))?
}

pub(super) extern "C" fn before_fork() {
    FORKS_UNDER_WAY.fetch_add(1, SeqCst);
    poll_for(Duration::from_secs(1), || (!IS_CALIBRATING.load(SeqCst)).then_some(()));
}

pub(super) extern "C" fn after_fork_in_parent() {
    FORKS_UNDER_WAY.fetch_sub(1, SeqCst);
}

/// A child never calibrates, because one of the program's own threads may have held quanta's cell at the fork.
pub(super) fn after_fork_in_child() {
    IS_DONE.store(true, Relaxed);
    IS_CALIBRATING.store(false, SeqCst);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_calibration_that_is_far_off_is_not_taken() {
        assert_eq!(
            [800, 995, 1005, 1200].map(|rate| refines(TickRate(rate), TickRate(1000))),
            [false, true, true, false]
        );
    }

    #[test]
    fn the_rate_of_another_clock_is_not_taken_for_the_counters() {
        let (mock, time) = quanta::Clock::mock();
        time.increment(Duration::from_nanos(5));
        assert_eq!(counter_rate(&mock), None);
    }

    #[test]
    fn the_calibrated_rate_agrees_with_the_system_clock() {
        clock::choose(true);
        let start = clock::sync_point();
        let calibrated = counter_rate(&quanta::Clock::new());
        std::thread::sleep(Duration::from_millis(20));
        let measured = TickRate::between(start, clock::sync_point()).unwrap();
        let [calibrated, measured] = [calibrated.unwrap_or(measured), measured].map(|rate| rate.nanoseconds(1 << 30));
        assert!(calibrated.abs_diff(measured) < measured / 20, "{calibrated} against {measured}");
    }
}
