//! The last vitals and gauges of a recording, and where they were heading.

use std::collections::BTreeMap;

use aftertrace_core::trace::Nanos;
use aftertrace_core::trace::observations::{Metric, Observations};
use serde::Serialize;

use super::trend::{Trend, seconds};

/// Counters are turned into rates over this long, or a little longer.
const RATE_WINDOW: Nanos = Nanos(5_000_000_000);
/// A smaller change of memory is no trend.
const NOISE_BYTES: f64 = (4 << 20) as f64;
const NOISE_COUNT: f64 = 4.0;

pub struct Vitals {
    /// When the last reading was taken.
    pub time: Nanos,
    pub metrics: BTreeMap<Metric, Figure>,
}

/// One metric at the end.
pub struct Figure {
    pub last: u64,
    /// For a level that has changed.
    pub trend: Option<Trend>,
    /// For a counter: how fast it rose lately.
    pub rate: Option<Rate>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Rate {
    pub per_second: f64,
    pub over_ns: u64,
}

#[derive(Serialize)]
pub struct Gauge {
    pub name: String,
    pub value: f64,
    pub time_ns: u64,
    /// Among the samples that are kept.
    pub min: f64,
    pub max: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trend: Option<Trend>,
}

impl Vitals {
    pub fn of(observations: &Observations) -> Option<Vitals> {
        let time = observations.vitals.values().filter_map(|series| Some(series.last()?.0)).max()?;
        let metrics = observations.vitals.iter().filter_map(|(&metric, series)| {
            let (last_time, last) = (series.last()?.0, observations.last(metric)?);
            let levels = || series.points().map(|(time, value)| (time, value as f64)).collect::<Vec<_>>();
            let noise = if metric.key().ends_with("_bytes") { NOISE_BYTES } else { NOISE_COUNT };
            let earlier = series.range(..=last_time.since(RATE_WINDOW)).next_back().or(series.points().next());
            // A counter starts again when the process is moved to another cgroup.
            let rate = earlier.filter(|&(time, value)| time < last_time && value <= last).map(|(time, value)| {
                let over = last_time.since(time);
                Rate { per_second: (last - value) as f64 / seconds(over), over_ns: over.0 }
            });
            let (trend, rate) = if metric.counts_up() { (None, rate) } else { (Trend::of(&levels(), noise), None) };
            Some((metric, Figure { last, trend, rate }))
        });
        Some(Vitals { time, metrics: metrics.collect() })
    }

    pub fn last(&self, metric: Metric) -> Option<u64> {
        Some(self.metrics.get(&metric)?.last)
    }
}

pub fn gauges(observations: &Observations) -> Vec<Gauge> {
    let gauges = observations.gauges.iter().filter_map(|(name, series)| {
        let (time, value) = series.last()?;
        let points: Vec<_> = series.points().filter(|(_, value)| value.is_finite()).collect();
        let [min, max] = [f64::min, f64::max].map(|pick| points.iter().map(|point| point.1).fold(value, pick));
        let trend = Trend::of(&points, 0.0).filter(|_| value.is_finite());
        Some(Gauge { name: name.clone(), value, time_ns: time.0, min, max, trend })
    });
    gauges.collect()
}
