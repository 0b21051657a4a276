//! The distribution of a function's durations, in bounded memory.

use aftertrace::trace::Nanos;
use hdrhistogram::Histogram;

/// Up to here a list is both exact and smaller than a histogram.
const EXACT: usize = 1024;

/// Percentiles are exact for a few durations, and within 0.4% for many.
#[derive(Clone, Default)]
pub struct Durations {
    count: u64,
    max: u64,
    recent: Vec<u64>,
    older: Option<Box<Histogram<u64>>>,
}

impl Durations {
    #[inline]
    pub fn add(&mut self, duration: Nanos) {
        if self.recent.len() == EXACT {
            self.spill();
        }
        self.count += 1;
        self.max = self.max.max(duration.0);
        self.recent.push(duration.0);
    }

    #[cold]
    fn spill(&mut self) {
        let older = self.older.get_or_insert_with(|| Box::new(Histogram::new(2).expect("2 digits are allowed")));
        for duration in self.recent.drain(..) {
            // It grows to fit, so only a duration of centuries can be refused.
            if older.record(duration).is_err() {
                older.saturating_record(duration);
            }
        }
    }

    /// Must come between the last `add` and the first percentile.
    pub fn finish(&mut self) {
        if self.older.is_some() {
            self.spill();
            self.recent = Vec::new();
        }
        self.recent.sort_unstable();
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
        let Some(older) = &self.older else { return self.recent.get(shorter as usize).copied().map(Nanos) };
        let bucket = older.value_at_quantile((shorter as f64 + 0.5) / self.count as f64);
        Some(Nanos(older.median_equivalent(bucket).min(self.max)))
    }
}
