//! The distribution of a function's durations, in bounded memory.

use aftertrace_core::trace::{Nanos, Outcome, Start};
use hdrhistogram::Histogram;

/// Up to here a list is both exact and smaller than a histogram.
const EXACT: usize = 1024;

/// Percentiles are exact for a few durations, and within 0.4% for many.
#[derive(Clone, Default)]
pub struct Durations {
    count: u64,
    max: u64,
    /// Those that are not in `many`. They go there in runs, since many functions' histograms do not fit in the cache.
    few: Vec<u64>,
    many: Option<Box<Histogram<u64>>>,
}

impl Durations {
    #[inline(always)]
    pub fn add(&mut self, duration: Nanos) {
        self.count += 1;
        self.max = self.max.max(duration.0);
        if self.few.len() == EXACT {
            self.move_to_many();
        }
        self.few.push(duration.0);
    }

    #[inline(never)]
    fn move_to_many(&mut self) {
        let many = self.many.get_or_insert_with(|| Box::new(Histogram::new(2).expect("2 digits are allowed")));
        self.few.drain(..).for_each(|duration| record(many, duration));
    }

    /// Must come between the last `add` and the first percentile.
    pub fn finish(&mut self) {
        if self.many.is_some() {
            self.move_to_many();
        }
        self.few.sort_unstable();
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn max(&self) -> Option<Nanos> {
        (self.count > 0).then_some(Nanos(self.max))
    }

    /// The duration that `thousandths` of all are shorter than, ranked as `llvm-xray account` does.
    pub fn permille(&self, thousandths: u32) -> Option<Nanos> {
        let shorter = (u128::from(self.count) * u128::from(thousandths) / 1000) as u64;
        let Some(many) = &self.many else { return self.few.get(shorter as usize).copied().map(Nanos) };
        let bucket = many.value_at_quantile((shorter as f64 + 0.5) / self.count as f64);
        Some(Nanos(many.median_equivalent(bucket).min(self.max)))
    }
}

#[inline(always)]
fn record(histogram: &mut Histogram<u64>, duration: u64) {
    // It grows to fit, so only a duration of centuries can be refused.
    if histogram.record(duration).is_err() {
        histogram.saturating_record(duration);
    }
}

/// How long a call took, if both its ends are in the trace. No other call counts in any duration.
#[inline]
pub fn whole_duration(since: Nanos, start: Start, end: Nanos, outcome: Outcome) -> Option<Nanos> {
    let ended = matches!(outcome, Outcome::Returned | Outcome::TailCall | Outcome::Unwound | Outcome::Cancelled);
    (start == Start::Recorded && ended).then(|| end.since(since))
}
