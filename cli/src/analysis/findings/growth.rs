//! Memory and descriptors that keep growing, or that ran out.

use aftertrace_core::trace::observations::{Metric, Series};
use aftertrace_core::trace::{Nanos, Printable};

use super::finding::{Certainty, Culprit, Finding, FindingKind};
use super::scene::{Scene, frame_text};
use crate::analysis::kill::{OomKill, memory_limit};
use crate::analysis::native::{Owner, ThreadStack};
use crate::analysis::trend::{Trend, seconds};
use crate::analysis::waits::{Interval, millis};
use crate::print::{Bytes, Count, DurationText};

const LEAST_BYTES: f64 = (32 << 20) as f64;
const LEAST_DESCRIPTORS: f64 = 64.0;
/// A rise that is over sooner is a start, or a burst.
const LEAST_TIME: Nanos = millis(1000);
/// A rise that has paused for no longer than this, or than a tenth of its length, goes on.
const PAUSE: Nanos = millis(700);

fn points<T: Copy>(series: &Series<T>, end: Nanos, number: impl Fn(T) -> f64) -> Vec<(Nanos, f64)> {
    series.range(..=end).map(|(time, value)| (time, number(value))).collect()
}

fn rise(scene: &Scene<'_, '_>, metric: Metric, least: f64) -> Option<(Trend, Vec<(Nanos, f64)>)> {
    let points = points(scene.observations().vitals.get(&metric)?, scene.end, |value| value as f64);
    Some((Trend::of(&points, least).filter(|it| it.to - it.from >= least.max(it.from / 4.0))?, points))
}

fn time_of(trend: &Trend) -> Interval {
    Interval { from: Nanos(trend.from_ns), to: Nanos(trend.to_ns) }
}

/// Whether a rise lasts until the end, and has not slowed down as one does that is levelling off.
fn goes_on((trend, points): &(Trend, Vec<(Nanos, f64)>)) -> bool {
    let Some(&(end, last)) = points.last() else { return false };
    let length = trend.duration();
    let (since, before) =
        points[points.partition_point(|&(time, _)| time <= end.since(Nanos(length.0 / 4))).saturating_sub(1)];
    length >= LEAST_TIME
        && end.since(Nanos(trend.to_ns)) <= PAUSE.max(Nanos(length.0 / 10))
        && (last - before) / seconds(end.since(since)) >= trend.per_second / 2.0
}

pub(super) fn find(scene: &Scene<'_, '_>, oom_kill: Option<OomKill>, failure: Option<&ThreadStack>) -> Vec<Finding> {
    [memory(scene, oom_kill, failure), descriptors(scene)].into_iter().flatten().collect()
}

fn memory(scene: &Scene<'_, '_>, oom_kill: Option<OomKill>, failure: Option<&ThreadStack>) -> Option<Finding> {
    let (observations, grown) = (scene.observations(), rise(scene, Metric::AnonymousBytes, LEAST_BYTES));
    let bytes = |count: f64| Bytes(count as u64);
    let growth = grown.as_ref().map(|(it, _)| {
        format!(
            "from {} to {} in {}, at {}/s",
            bytes(it.from),
            bytes(it.to),
            DurationText(it.duration()),
            bytes(it.per_second)
        )
    });
    let time = grown.as_ref().map_or(Interval { from: scene.end, to: scene.end }, |(trend, _)| time_of(trend));
    let after = growth.as_ref().map(|growth| format!(", after its memory had grown {growth}")).unwrap_or_default();
    let failed = failure.filter(|it| {
        it.frames.iter().any(|frame| frame.owner != Owner::Program && frame.label().contains("alloc_error"))
    });
    let ended =
        |certainty, text: String| Finding::new(FindingKind::OutOfMemory, certainty, time, true, text + &after + ".");
    let mut finding = match (failed, oom_kill) {
        (Some(stack), _) => {
            let caller = stack.frames.iter().find(|frame| frame.owner == Owner::Program);
            let place = caller.map(|frame| format!(" in {}", frame_text(frame))).unwrap_or_default();
            let finding = ended(Certainty::Recorded, format!("An allocation failed{place}"));
            Finding {
                culprit: caller.map(Culprit::of_frame),
                stacks: vec![stack.clone()],
                tids: vec![stack.sighting.tid],
                ..finding
            }
        }
        (_, Some(OomKill::Counted)) => {
            ended(Certainty::Recorded, "The kernel killed the process for lack of memory".to_owned())
        }
        (_, Some(OomKill::NearLimit)) => {
            ended(Certainty::Inferred, "The process was most likely killed for lack of memory".to_owned())
        }
        _ => {
            let summary = format!(
                "Anonymous memory has grown {}, and is still growing.",
                growth.filter(|_| grown.as_ref().is_some_and(goes_on))?
            );
            Finding::new(FindingKind::MemoryGrowth, Certainty::Recorded, time, true, summary)
        }
    };
    if let Some((resident, limit)) = observations.last(Metric::ResidentBytes).zip(memory_limit(observations)) {
        let left = grown.as_ref().filter(|_| finding.kind == FindingKind::MemoryGrowth).map(|(trend, _)| {
            format!(
                " At this rate the rest lasts {}.",
                DurationText(Nanos((limit.saturating_sub(resident) as f64 / trend.per_second * 1e9) as u64))
            )
        });
        finding.evidence.push(format!(
            "It had {} of at most {}.{}",
            Bytes(resident),
            Bytes(limit),
            left.unwrap_or_default()
        ));
    }
    blame_gauges(scene, &mut finding);
    Some(finding)
}

fn descriptors(scene: &Scene<'_, '_>) -> Option<Finding> {
    let limit = scene.observations().last(Metric::DescriptorLimit);
    let grown = rise(
        scene,
        Metric::Descriptors,
        limit.map_or(LEAST_DESCRIPTORS, |limit| LEAST_DESCRIPTORS.min(limit as f64 / 4.0)),
    )?;
    let (trend, is_near_limit) = (grown.0, limit.is_some_and(|limit| grown.0.to >= 0.9 * limit as f64));
    let state = if is_near_limit { "are at the limit" } else { goes_on(&grown).then_some("are still growing")? };
    let (from, to, length) = (Count(trend.from as u64), Count(trend.to as u64), DurationText(trend.duration()));
    let limit = limit.map(|limit| format!(" of at most {}", Count(limit))).unwrap_or_default();
    let summary = format!("Open descriptors have grown from {from} to {to}{limit} in {length}, and {state}.");
    let mut finding = Finding::new(FindingKind::DescriptorGrowth, Certainty::Recorded, time_of(&trend), true, summary);
    blame_gauges(scene, &mut finding);
    Some(finding)
}

/// Names the gauges that rose in the same time. If there is only one, it is the culprit.
fn blame_gauges(scene: &Scene<'_, '_>, finding: &mut Finding) {
    let rose = scene.observations().gauges.iter().filter(|(_, series)| {
        let trend = Trend::of(&points(series, scene.end, |value| value), 0.0);
        trend.is_some_and(|trend| trend.to > trend.from && time_of(&trend).is_much_of(finding.time))
    });
    let names: Vec<_> = rose.map(|(name, _)| name).collect();
    finding.evidence.extend(names.iter().map(|name| format!("The gauge `{}` rose with it.", Printable(name))));
    if let ([name], None) = (&names[..], &finding.culprit) {
        finding.culprit = Some(Culprit { name: (*name).clone(), file: None, line: None });
    }
}
