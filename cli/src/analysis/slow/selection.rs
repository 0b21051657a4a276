//! Finding a function's slowest calls, a typical one, and the histogram of all.

use std::cmp::Reverse;

use aftertrace_core::trace::{Closed, FieldsBuf, Kind, Nanos, Open, SiteId, SpanId, ThreadId};
use anyhow::{Context, Result};

use super::target::{Target, Trigger};
use crate::analysis::profile::whole_duration;
use crate::input::source::Source;

/// One whole call or span.
#[derive(Clone)]
pub struct Call {
    pub site: SiteId,
    pub span: Option<SpanId>,
    pub thread: ThreadId,
    pub since: Nanos,
    pub end: Nanos,
    /// The number of its closing record, counting from 1.
    pub closing: u64,
    pub fields: FieldsBuf,
    pub triggered: bool,
}

impl Call {
    pub fn duration(&self) -> Nanos {
        self.end.since(self.since)
    }
}

/// How many calls took at least `from`, and less than the next bucket's.
pub struct Bucket {
    pub from: Nanos,
    pub count: u64,
}

pub struct Picked {
    pub histogram: Vec<Bucket>,
    /// The call nearest to the median.
    pub typical: Call,
    /// The trigger of the dump first, then the slowest.
    pub slowest: Vec<Call>,
}

pub fn pick(source: &Source<'_>, target: &Target<'_>, top: usize) -> Result<Picked> {
    // Just under the half, so that of two calls the faster is the typical one.
    let (site, median) = (target.row.site, target.row.durations.permille(499).unwrap_or_default());
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|step| step * 10u64.pow(power)));
    let mut histogram: Vec<_> =
        [0].into_iter().chain(steps).map(|from| Bucket { from: Nanos(from), count: 0 }).collect();
    let (mut open, mut closing) = (Open::new(), 0);
    let (mut typical, mut trigger, mut slowest) = (None::<Call>, None::<Call>, Vec::<Call>::new());
    source.scan(|_, record| {
        closing += 1;
        let (span, thread, since, start, outcome, fields) = match (open.push(record), record.kind) {
            (Some(Closed::Frame(it)), Kind::Exit { outcome, .. }) if it.site == site => {
                (None, record.thread, it.since, it.start, outcome, it.fields)
            }
            (Some(Closed::Span(it)), Kind::End { outcome, .. }) if it.site == site => {
                (Some(it.span), it.thread, it.since, it.start, outcome, it.fields)
            }
            _ => return,
        };
        let call = Call { site, span, thread, since, end: record.time, closing, fields, triggered: false };
        // The trigger is explained even if the ring has wrapped since it began.
        let is_alike = |wanted: &Trigger| {
            let is_as_long = call.duration().0.abs_diff(wanted.duration.0) <= wanted.duration.0 / 8;
            is_as_long && wanted.thread.is_none_or(|on| on == record.thread || span.is_some())
        };
        if let Some(wanted) = target.trigger.filter(is_alike) {
            keep_nearer(&mut trigger, &call, |call| call.end.0.abs_diff(wanted.end.0));
        }
        let Some(duration) = whole_duration(since, start, record.time, outcome) else { return };
        let bucket = histogram.partition_point(|bucket| bucket.from <= duration) - 1;
        histogram[bucket].count += 1;
        keep_nearer(&mut typical, &call, |call| call.duration().0.abs_diff(median.0));
        let place = slowest.partition_point(|other| other.duration() >= duration);
        if place < top {
            slowest.insert(place, call);
            slowest.truncate(top);
        }
    })?;
    if let Some(trigger) = trigger {
        slowest.retain(|call| call.closing != trigger.closing);
        slowest.push(Call { triggered: true, ..trigger });
        slowest.sort_by_key(|call| Reverse(call.triggered));
        slowest.truncate(top);
    }
    histogram.truncate(histogram.iter().rposition(|bucket| bucket.count > 0).map_or(0, |last| last + 1));
    histogram.drain(..histogram.iter().take_while(|bucket| bucket.count == 0).count());
    Ok(Picked { histogram, typical: typical.context("the trace changed while it was being read")?, slowest })
}

fn keep_nearer(best: &mut Option<Call>, call: &Call, distance: impl Fn(&Call) -> u64) {
    if best.as_ref().is_none_or(|best| distance(call) < distance(best)) {
        *best = Some(call.clone());
    }
}
