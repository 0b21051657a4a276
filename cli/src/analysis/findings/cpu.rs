//! Times in which the process could not get the processors that it wanted.

use std::collections::BTreeMap;

use aftertrace_core::trace::Nanos;
use aftertrace_core::trace::observations::{Metric, Observations, Series, ThreadTimes};

use super::finding::{Certainty, Finding, FindingKind};
use super::scene::Scene;
use crate::analysis::trend::seconds;
use crate::analysis::waits::{Interval, millis};
use crate::print::{DurationText, plural};

const WINDOW: Nanos = millis(500);
const LONG_EPISODE: Nanos = millis(950);
/// The share of the time that a quota must take away.
const THROTTLED: f64 = 0.25;
/// How many threads must be waiting for a processor, on average.
const WAITING_THREADS: f64 = 0.4;
/// How many times longer than they run threads must wait: where other processes take the processors, and where the
/// program's own threads do, as those of a batch job are meant to.
const STARVED_BY_OTHERS: f64 = 1.5;
const STARVED_BY_ITSELF: f64 = 4.0;

/// What all threads together spent in some time, in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Load {
    time: Interval,
    running: f64,
    runnable: f64,
    throttled: f64,
}

impl Load {
    fn per_second(&self, total: f64) -> f64 {
        total / self.time.length().0.max(1) as f64
    }

    fn is_throttled(&self) -> bool {
        self.per_second(self.throttled) >= THROTTLED
    }

    fn leaves_cores_to_others(&self, observations: &Observations) -> bool {
        observations.last(Metric::Cores).is_some_and(|cores| self.per_second(self.running) < cores as f64 / 2.0)
    }

    fn is_starved(&self, observations: &Observations) -> bool {
        let ratio = if self.leaves_cores_to_others(observations) { STARVED_BY_OTHERS } else { STARVED_BY_ITSELF };
        !self.is_throttled()
            && self.per_second(self.runnable) >= WAITING_THREADS
            && self.runnable >= ratio * self.running
    }

    fn join(self, later: Load) -> Load {
        Load {
            time: Interval { from: self.time.from, to: later.time.to },
            running: self.running + later.running,
            runnable: self.runnable + later.runnable,
            throttled: self.throttled + later.throttled,
        }
    }
}

/// Spreads each rise of `totals` evenly over the time that it took.
fn spread<T: Copy>(
    loads: &mut [Load],
    totals: &Series<T>,
    total: impl Fn(T) -> Option<u64>,
    part: fn(&mut Load) -> &mut f64,
) {
    for ((from, first), (to, last)) in totals.points().zip(totals.points().skip(1)) {
        let (time, rise) =
            (Interval { from, to }, total(last).zip(total(first)).map_or(0, |(a, b)| a.saturating_sub(b)));
        let start = loads.partition_point(|load| load.time.to <= from);
        for load in loads[start..].iter_mut().take_while(|load| rise > 0 && load.time.from < to) {
            *part(load) += rise as f64 * seconds(time.within(load.time).length()) / seconds(time.length());
        }
    }
}

fn loads(observations: &Observations, windows: impl Iterator<Item = Interval>) -> Vec<Load> {
    let mut loads: Vec<_> = windows.map(|time| Load { time, ..Load::default() }).collect();
    let vitals = |metric| observations.vitals.get(&metric);
    vitals(Metric::CpuNs).inspect(|totals| spread(&mut loads, totals, Some, |load| &mut load.running));
    vitals(Metric::ThrottledNs).inspect(|totals| spread(&mut loads, totals, Some, |load| &mut load.throttled));
    for times in observations.thread_times.values() {
        spread(&mut loads, times, |times| Some(times.runnable?.0), |load| &mut load.runnable);
    }
    loads
}

pub fn find(scene: &Scene<'_, '_>) -> Vec<Finding> {
    let observations = scene.observations();
    let mut times: Vec<_> = observations
        .vitals
        .get(&Metric::CpuNs)
        .into_iter()
        .flat_map(|it| it.range(..=scene.end))
        .map(|it| it.0)
        .collect();
    times.reverse();
    times.dedup_by(|earlier, kept| kept.since(*earlier) < WINDOW);
    let loads = loads(observations, times.windows(2).rev().map(|pair| Interval { from: pair[1], to: pair[0] }));
    let kind = |load: &Load| match () {
        () if load.is_throttled() => Some(FindingKind::CpuThrottled),
        () => load.is_starved(observations).then_some(FindingKind::CpuStarved),
    };
    let episodes = loads
        .chunk_by(|a, b| kind(a) == kind(b))
        .filter_map(|run| Some((kind(&run[0])?, run.iter().copied().reduce(Load::join)?)));
    let long = episodes.filter(|(_, load)| load.time.length() >= LONG_EPISODE);
    long.map(|(kind, load)| finding(scene, kind, load, scene.end.since(load.time.to) <= WINDOW)).collect()
}

/// The finding for a time that one thread mostly spent waiting for a processor.
pub fn starved_during(scene: &Scene<'_, '_>, time: Interval) -> Finding {
    let load = loads(scene.observations(), std::iter::once(time))[0];
    finding(scene, if load.is_throttled() { FindingKind::CpuThrottled } else { FindingKind::CpuStarved }, load, false)
}

fn finding(scene: &Scene<'_, '_>, kind: FindingKind, load: Load, is_ongoing: bool) -> Finding {
    let (observations, when, used) =
        (scene.observations(), scene.when(load.time, is_ongoing), load.per_second(load.running));
    let cores = observations.last(Metric::Cores).map(|cores| format!(" of {cores}")).unwrap_or_default();
    let summary = if kind == FindingKind::CpuThrottled {
        let quota = observations
            .last(Metric::CpuQuota)
            .map(|it| format!(" of {:.2} cores", it as f64 / 1e3))
            .unwrap_or_default();
        let stopped = DurationText(Nanos((load.per_second(load.throttled) * 1e9) as u64));
        format!(
            "The cgroup's CPU quota{quota} throttled the process {when}: its threads were stopped for {stopped} a second."
        )
    } else {
        let cause = if load.leaves_cores_to_others(observations) {
            "other processes had the rest"
        } else {
            "its own threads competed for them"
        };
        format!("The process was short of processors {when}: it got {used:.2}{cores} cores, and {cause}.")
    };
    let mut finding = Finding::new(kind, Certainty::Recorded, load.time, is_ongoing, summary);
    let waited = |times: &Series<ThreadTimes>| {
        let mut within = times.range(load.time.from..=load.time.to).filter_map(|(_, times)| times.runnable);
        let first = within.next()?;
        Some(within.next_back()?.since(first)).filter(|waited| waited.0 > load.time.length().0 / 10)
    };
    let by_wait: BTreeMap<_, _> =
        observations.thread_times.iter().filter_map(|(&tid, it)| Some(((waited(it)?, tid), tid))).collect();
    finding.tids = by_wait.into_values().rev().collect();
    let (runnable, running) = (DurationText(Nanos(load.runnable as u64)), DurationText(Nanos(load.running as u64)));
    finding.evidence.push(format!("Its threads waited for a processor for {runnable} in all, and ran for {running}."));
    finding
        .evidence
        .extend((finding.tids.len() > 1).then(|| format!("{} waited.", plural(finding.tids.len() as u64, "thread"))));
    finding
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Throttled threads also count as waiting for a processor.
    #[test]
    fn a_quota_is_told_from_other_processes_and_from_a_batch_job() {
        let judge = |running_ms, runnable_ms, throttled_ms| {
            let rise = |total| [(millis(0), 0), (millis(1000), total)].into_iter().collect();
            let times = |ms| ThreadTimes { running: Nanos(0), runnable: Some(millis(ms)) };
            let totals = [
                (Metric::CpuNs, millis(running_ms).0),
                (Metric::ThrottledNs, millis(throttled_ms).0),
                (Metric::Cores, 2),
            ];
            let observations = Observations {
                vitals: totals.map(|(metric, total)| (metric, rise(total))).into(),
                thread_times: [(7, [(millis(0), times(0)), (millis(1000), times(runnable_ms))].into_iter().collect())]
                    .into(),
                ..Observations::default()
            };
            let load = loads(&observations, std::iter::once(Interval { from: millis(0), to: millis(1000) }))[0];
            (load.is_throttled(), load.is_starved(&observations))
        };
        assert_eq!(
            [judge(500, 1500, 700), judge(500, 1500, 0), judge(1950, 4000, 0)],
            [(true, false), (false, true), (false, false)]
        );
    }
}
