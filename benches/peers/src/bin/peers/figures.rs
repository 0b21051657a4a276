//! From an entry's runs to the figures of its row.

use std::collections::BTreeMap;

use peers::job::{Found, Mode, Trial};
use peers::timing::Timing;

use crate::lineup::{Entry, Side};
use crate::trials::Run;

/// A figure is `None` where it does not apply, or no run gave it.
pub struct Row {
    pub entry: Entry,
    pub pairs: Option<f64>,
    pub best_ns: Option<f64>,
    pub mean_ns: Option<f64>,
    pub two_threads_ns: Option<f64>,
    pub p999_ns: Option<f64>,
    pub max_us: Option<f64>,
    pub cpu_ns: Option<f64>,
    pub peak_mib: Option<f64>,
    pub bytes: Option<f64>,
    pub kept: Option<f64>,
    pub kept_of_two: Option<f64>,
    /// What went wrong, and in how many runs.
    pub failures: BTreeMap<String, u32>,
}

impl Row {
    pub fn new(entry: Entry, runs: &[Run], pair_ns: f64) -> Row {
        let timed = |trial| runs.iter().filter(move |run| run.trial == trial);
        let timings = |trial| timed(trial).filter_map(|run| run.timing.as_ref().ok());
        let middle = |trial, figure: fn(&Timing) -> Option<f64>| median(timings(trial).filter_map(figure));
        let outputs = |trial| -> Vec<(&Timing, &Found)> {
            let read = timed(trial).filter(|_| entry.side() != Side::Floor);
            read.filter_map(|run| Some((run.timing.as_ref().ok()?, run.found.as_ref()?.as_ref().ok()?))).collect()
        };
        let kept = |trial| {
            let counts = outputs(trial).into_iter().map(|(timing, found)| (timing.calls, found.calls));
            let (made, found) = counts.reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1))?;
            Some(100.0 * found as f64 / made as f64)
        };
        let size = |(_, found): (&Timing, &Found)| Some(found.bytes? as f64 / found.calls as f64);
        let best_ns = timings(Trial::OneThread).map(|timing| timing.best_ns).min_by(f64::total_cmp);
        let is_stream = entry.mode == Mode::Stream;
        Row {
            entry,
            pairs: best_ns.map(|best| best / pair_ns),
            best_ns,
            mean_ns: middle(Trial::OneThread, |timing| Some(timing.mean_ns)),
            two_threads_ns: middle(Trial::TwoThreads, |timing| Some(timing.mean_ns)),
            p999_ns: middle(Trial::Singles, |timing| Some(timing.tail?.p999_ns)),
            max_us: middle(Trial::Singles, |timing| Some(timing.tail?.max_ns / 1e3)),
            cpu_ns: middle(Trial::OneThread, |timing| Some(timing.usage.cpu_ns / timing.calls as f64)),
            peak_mib: middle(Trial::OneThread, |timing| Some(timing.usage.peak_mib)),
            bytes: median(outputs(Trial::OneThread).into_iter().filter_map(size)),
            kept: kept(if is_stream { Trial::OneThread } else { Trial::Short }),
            kept_of_two: kept(Trial::TwoThreads).filter(|_| is_stream),
            failures: failures(runs),
        }
    }
}

fn failures(runs: &[Run]) -> BTreeMap<String, u32> {
    let mut failures = BTreeMap::new();
    for run in runs {
        if let Some(problem) = run.timing.as_ref().err().or(run.found.as_ref().and_then(|found| found.as_ref().err())) {
            *failures.entry(format!("{:?}: {}", run.trial, problem.trim())).or_default() += 1;
        }
    }
    failures
}

/// The rows that are compared with each other.
pub fn groups(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|one, next| one.entry.group() == next.entry.group())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// Three significant digits, or all before the point.
pub fn number(value: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}
