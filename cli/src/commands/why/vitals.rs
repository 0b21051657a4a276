//! The last vitals and gauges, as text and as JSON.

use std::collections::BTreeMap;
use std::io;

use aftertrace_core::trace::observations::Metric;
use aftertrace_core::trace::{Nanos, Printable};
use serde::Serialize;

use crate::analysis::trend::Trend;
use crate::analysis::vitals::{Figure, Rate, Vitals};
use crate::analysis::why::EndState;
use crate::print::{Bytes, Count, DurationText, Printer, plural};

/// A change that ended longer ago than this is said to have ended.
const RECENT: Nanos = Nanos(1_000_000_000);
/// A smaller share of the time is not worth a mention.
const NOTABLE_SHARE: f64 = 0.005;

pub fn write(state: &EndState, out: &mut Printer<'_>) -> io::Result<()> {
    if let Some(vitals) = &state.vitals {
        match state.time.since(vitals.time) {
            Nanos(0) => out.heading("Vitals")?,
            age => out.heading(format_args!("Vitals, {} before", DurationText(age)))?,
        }
        for (label, parts) in rows(vitals) {
            let parts: Vec<_> = parts.into_iter().flatten().collect();
            if !parts.is_empty() {
                out.hanging(&format!("  {label:13}"), &parts.join("; "))?;
            }
        }
    }
    if !state.gauges.is_empty() {
        out.heading("Gauges")?;
    }
    state.gauges.iter().try_for_each(|gauge| {
        let mut text = format!("{}: {}", Printable(&gauge.name), number(gauge.value));
        text.extend(gauge.trend.map(|trend| format!("; {}", trend_text(&trend, Nanos(gauge.time_ns), number))));
        out.paragraph(2, &text)
    })
}

fn rows(vitals: &Vitals) -> [(&'static str, Vec<Option<String>>); 8] {
    use Metric::*;
    let figure = |metric| vitals.metrics.get(&metric);
    let level = |metric, limit: Option<Metric>, unit: fn(f64) -> String| {
        let Some(Figure { last, trend, .. }) = figure(metric) else { return Vec::new() };
        let limit = limit.and_then(|limit| vitals.last(limit)).map(|limit| format!(" of {}", unit(limit as f64)));
        let trend = trend.map(|trend| trend_text(&trend, vitals.time, unit));
        vec![Some(unit(*last as f64) + &limit.unwrap_or_default()), trend]
    };
    let rate = |metric| figure(metric)?.rate;
    let share = |metric| rate(metric).map(|rate| rate.per_second / 1e9).filter(|&share| share >= NOTABLE_SHARE);
    let cores = rate(CpuNs).map(|Rate { per_second, over_ns }| {
        let quota =
            vitals.last(CpuQuota).map(|quota| format!(" of {}", number(quota as f64 / 1e3))).unwrap_or_default();
        format!("{:.2}{quota} cores in the last {}", per_second / 1e9, DurationText(Nanos(over_ns)))
    });
    let throttled =
        share(ThrottledNs).map(|share| format!("throttled for {} a second", DurationText(Nanos((share * 1e9) as u64))));
    let stalls = [(CpuPressureNs, "a processor"), (MemoryPressureNs, "memory"), (IoPressureNs, "I/O")]
        .map(|(metric, what)| share(metric).map(|share| format!("{:.0}% of the time for {what}", share * 100.0)));
    let kills =
        vitals.last(OomKills).filter(|&count| count > 0).map(|count| format!("{} so far", plural(count, "OOM kill")));
    let faults = [(MinorFaults, "minor"), (MajorFaults, "major")].map(|(metric, kind)| {
        rate(metric)
            .filter(|rate| rate.per_second >= 1.0)
            .map(|rate| format!("{} {kind} a second", number(rate.per_second.round())))
    });
    [
        ("resident", level(ResidentBytes, None, bytes)),
        ("heap", level(HeapBytes, None, bytes)),
        // Its trend is mostly that of the page cache.
        ("cgroup", level(CgroupBytes, Some(CgroupLimitBytes), bytes).into_iter().take(1).chain([kills]).collect()),
        ("CPU", vec![cores, throttled]),
        ("pressure", stalls.into()),
        ("page faults", faults.into()),
        ("descriptors", level(Descriptors, Some(DescriptorLimit), number)),
        ("threads", level(Threads, None, number)),
    ]
}

/// `up from 12.0 MiB in 9.60s, at 51.0 MiB/s`. `now` is the time of the last value.
fn trend_text(trend: &Trend, now: Nanos, unit: fn(f64) -> String) -> String {
    let direction = if trend.to > trend.from { "up" } else { "down" };
    let rates =
        [(1.0, "s"), (60.0, "min"), (3600.0, "h")].map(|(seconds, name)| (trend.per_second.abs() * seconds, name));
    let (rate, period) = rates.into_iter().find(|&(rate, _)| rate >= 1.0).unwrap_or(rates[2]);
    let since = Some(now.since(Nanos(trend.to_ns))).filter(|&since| since > RECENT.max(Nanos(trend.duration().0 / 20)));
    let since = since.map(|since| format!(", then steady for {}", DurationText(since))).unwrap_or_default();
    format!(
        "{direction} from {} in {}, at {}/{period}{since}",
        unit(trend.from),
        DurationText(trend.duration()),
        unit(rate)
    )
}

fn bytes(count: f64) -> String {
    Bytes(count as u64).to_string()
}

/// A whole number in full, and any other to about three digits.
fn number(value: f64) -> String {
    let size = value.abs();
    if size < 1e18 && (value.fract() == 0.0 || size >= 100.0) {
        format!("{}{}", if value < 0.0 { "-" } else { "" }, Count(size.round() as u64))
    } else if (0.001..100.0).contains(&size) {
        let digits = format!("{value:.*}", (2.0 - size.log10().floor()) as usize);
        digits.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        format!("{value:.2e}")
    }
}

/// The last reading. A metric that the system does not offer has no key.
#[derive(Serialize)]
pub struct VitalsJson {
    time_ns: u64,
    #[serde(flatten)]
    last: BTreeMap<&'static str, u64>,
    trends: BTreeMap<&'static str, Trend>,
    rates: BTreeMap<&'static str, Rate>,
}

pub fn vitals_json(vitals: &Vitals) -> VitalsJson {
    let figures = || vitals.metrics.iter().map(|(metric, figure)| (metric.key(), figure));
    VitalsJson {
        time_ns: vitals.time.0,
        last: figures().map(|(key, figure)| (key, figure.last)).collect(),
        trends: figures().filter_map(|(key, figure)| Some((key, figure.trend?))).collect(),
        rates: figures().filter_map(|(key, figure)| Some((key, figure.rate?))).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_keep_three_digits_and_whole_ones_all() {
        let values = [0.0, -1234567.0, 0.5, 12.345, 99.99, 0.00001, 1e30, f64::NAN];
        assert_eq!(values.map(super::number), ["0", "-1,234,567", "0.5", "12.3", "100", "1.00e-5", "1.00e30", "NaN"]);
    }
}
