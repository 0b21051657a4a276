//! The loops that time a contender's calls.

use std::arch::x86_64::{_mm_lfence, _rdtsc};
use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::job::{Job, Trial};
use crate::usage::{self, Usage};

/// The calls under one root span or frame, for the contenders that need one.
const BATCH: u64 = 1_000;
/// The calls in a round. It is short, so that some rounds escape the machine's noise.
const ROUND: u64 = 50 * BATCH;
/// Long enough for a ring to wrap, and for a stream's buffers to fill.
const WARM_UP: Duration = Duration::from_millis(250);
const TIMED: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Timing {
    /// All calls of all threads, with those of the warm-up.
    pub calls: u64,
    /// A call in the best round.
    pub best_ns: f64,
    /// A call over all timed rounds, as one thread sees it.
    pub mean_ns: f64,
    /// Only in [`Trial::Singles`].
    pub tail: Option<Tail>,
    pub usage: Usage,
}

/// The slowest of single calls, with the timer's own cost.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tail {
    pub p999_ns: f64,
    pub max_ns: f64,
}

/// Runs the job's trial. `call` gets a number that differs from call to call.
pub fn measure(job: &Job, call: impl Fn(u64) -> u64 + Sync) -> Timing {
    measure_within(job, |batch| batch(), call)
}

/// As [`measure`], with each batch of calls run by `around`, whose cost counts too.
pub fn measure_within(job: &Job, around: impl Fn(&mut dyn FnMut()) + Sync, call: impl Fn(u64) -> u64 + Sync) -> Timing {
    let count = if job.trial == Trial::TwoThreads { 2 } else { 1 };
    let start = Barrier::new(count);
    let work = || {
        start.wait();
        Caller { around: &around, calls: 0 }.run(job.trial, &call)
    };
    // Joining waits for thread-local destructors, in which several contenders hand over their last records.
    let timings: Vec<Timing> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        threads.into_iter().map(|thread| thread.join().expect("the contender does not panic")).collect()
    });
    Timing {
        calls: timings.iter().map(|timing| timing.calls).sum(),
        mean_ns: count as f64 / timings.iter().map(|timing| timing.mean_ns.recip()).sum::<f64>(),
        usage: usage::of_this_process(),
        ..timings[0]
    }
}

/// The time of two back-to-back readings of the processor's counter, in the best of some rounds.
pub fn pair_ns() -> f64 {
    let mut caller = Caller { around: &|batch| batch(), calls: 0 };
    caller.rounds(Duration::from_millis(30), |_| _ = black_box((ticks(), ticks()))).best_ns
}

/// One thread's loop.
struct Caller<'a> {
    around: &'a dyn Fn(&mut dyn FnMut()),
    calls: u64,
}

impl Caller<'_> {
    fn run(mut self, trial: Trial, call: impl Fn(u64) -> u64) -> Timing {
        let call = |number| _ = call(number);
        if trial == Trial::Short {
            return self.rounds(Duration::ZERO, call);
        }
        self.rounds(WARM_UP, call);
        if trial == Trial::Singles { self.singles(call) } else { self.rounds(TIMED, call) }
    }

    /// Runs at least one round, and more until `length` has passed.
    fn rounds(&mut self, length: Duration, mut call: impl FnMut(u64)) -> Timing {
        let (start, calls_before, mut best) = (Instant::now(), self.calls, Duration::MAX);
        loop {
            let round = Instant::now();
            for _ in 0..ROUND / BATCH {
                let first = self.calls;
                (self.around)(&mut || (first..first + BATCH).for_each(&mut call));
                self.calls += BATCH;
            }
            best = best.min(round.elapsed());
            if start.elapsed() >= length {
                let per_call = |time: Duration, calls: u64| time.as_nanos() as f64 / calls as f64;
                let mean_ns = per_call(start.elapsed(), self.calls - calls_before);
                return Timing { calls: self.calls, best_ns: per_call(best, ROUND), mean_ns, ..Timing::default() };
            }
        }
    }

    fn singles(&mut self, call: impl Fn(u64)) -> Timing {
        let mut lengths = Lengths::new();
        let (start, first_tick) = (Instant::now(), ticks());
        let timing = self.rounds(TIMED, |number| {
            let before = ordered_ticks();
            call(number);
            lengths.add(ordered_ticks().saturating_sub(before));
        });
        let tick_ns = start.elapsed().as_nanos() as f64 / (ticks() - first_tick) as f64;
        let [p999_ns, max_ns] = [1000, u64::MAX].map(|share| lengths.slowest_one_in(share) as f64 * tick_ns);
        Timing { tail: Some(Tail { p999_ns, max_ns }), ..timing }
    }
}

/// Exact lengths in ticks, kept in little enough memory to leave the caches to the contender.
struct Lengths {
    counts: Vec<u32>,
    long: Vec<u64>,
}

impl Lengths {
    fn new() -> Lengths {
        Lengths { counts: vec![0; 1 << 14], long: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, ticks: u64) {
        match self.counts.get_mut(ticks as usize) {
            Some(count) => *count += 1,
            None => self.long.push(ticks),
        }
    }

    /// The length that at most one in `share` exceeds.
    fn slowest_one_in(&mut self, share: u64) -> u64 {
        self.long.sort_unstable();
        let short = (0..).zip(&self.counts).flat_map(|(ticks, &count)| std::iter::repeat_n(ticks, count as usize));
        let total = self.counts.iter().map(|&count| u64::from(count)).sum::<u64>() + self.long.len() as u64;
        short.chain(self.long.iter().copied()).nth((total - 1 - total / share) as usize).unwrap_or(0)
    }
}

#[inline(always)]
fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _rdtsc() }
}

/// Reads the counter once everything before it has been executed.
#[inline(always)]
fn ordered_ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { _mm_lfence() };
    ticks()
}

#[cfg(test)]
mod tests {
    use super::Lengths;

    #[test]
    fn the_tail_is_exact_among_short_and_long_calls() {
        let mut lengths = Lengths::new();
        (1..=20_000).rev().for_each(|ticks| lengths.add(ticks));
        assert_eq!([2, 1000, u64::MAX].map(|share| lengths.slowest_one_in(share)), [10_000, 19_980, 20_000]);
    }
}
