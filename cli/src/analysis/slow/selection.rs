//! Selecting a function's slowest calls, a typical one, and the histogram of all.

use std::cmp::Reverse;

use aftertrace_core::trace::{FieldsBuf, Kind, Nanos, SiteId, SpanId, Start, Step, ThreadId, Tracker};
use anyhow::{Context, Result};
use serde::Serialize;

use super::target::{ChosenFunction, TriggeringCall};
use crate::analysis::profile::{ProfileRow, outlasting_duration, whole_duration};
use crate::analysis::waits::Interval;
use crate::input::source::TraceSource;

/// A call or span whose end is in the trace.
#[derive(Clone)]
pub struct WholeCall {
    pub site: SiteId,
    pub span: Option<SpanId>,
    /// For a span, the thread on which it began; once it is broken down, the one on which it ran longest.
    pub thread: ThreadId,
    pub since: Nanos,
    /// Whether records from inside it may be missing without a loss on its own thread to say so.
    pub may_lack_records: bool,
    pub end: Nanos,
    /// The number of its closing record, counting from 1.
    pub closing: u64,
    pub fields: FieldsBuf,
    pub triggered: bool,
}

impl WholeCall {
    pub fn time(&self) -> Interval {
        Interval { from: self.since, to: self.end }
    }

    pub fn duration(&self) -> Nanos {
        self.end.since(self.since)
    }
}

/// How many calls took at least `from_ns`, and less than the next bucket's `from_ns`.
#[derive(Serialize)]
pub struct Bucket {
    pub from_ns: u64,
    pub count: u64,
}

/// The thread, time and values with which a call of the chosen function began.
type Opening = (ThreadId, Nanos, Start, FieldsBuf);

pub struct Selection {
    pub histogram: Vec<Bucket>,
    /// The call nearest to the median.
    pub typical: WholeCall,
    /// The call that triggered the dump comes first, and then the slowest calls.
    pub slowest: Vec<WholeCall>,
}

pub fn select(source: &TraceSource<'_>, target: &ChosenFunction, top: usize) -> Result<Selection> {
    // The rank is just under the median's, so that of two calls the faster is the typical one.
    let ProfileRow { site, ref durations, ref outlasting, .. } = target.row;
    let median = durations.permille(499).or(outlasting.permille(499)).unwrap_or_default();
    let steps = (0..19).flat_map(|power| [1, 2, 5].map(|step| step * 10u64.pow(power)));
    let mut histogram: Vec<_> = [0].into_iter().chain(steps).map(|from_ns| Bucket { from_ns, count: 0 }).collect();
    let (mut open, mut closing) = (Tracker::<Option<Opening>, Opening>::default(), 0);
    let (mut typical, mut trigger, mut slowest) = (None::<WholeCall>, None::<WholeCall>, Vec::<WholeCall>::new());
    source.scan(|_, record| {
        closing += 1;
        let opening =
            |opened, start| (opened == site).then(|| (record.thread, record.time, start, record.fields.into()));
        let ((thread, since, start, fields), span, outcome) = match open.track(record) {
            Step::Push { site, start, .. } => return open.push(record.thread, opening(site, start)),
            Step::Begin { site, span, start, .. } => return opening(site, start).map_or((), |it| open.begin(span, it)),
            Step::Update { span, .. } => return open.span_mut(span).map_or((), |(.., it)| it.update(record.fields)),
            Step::Pop { data: Some(opening), span: None, outcome, .. } => (opening, None, outcome),
            Step::End { data, span, outcome, .. } => (data, Some(span), outcome),
            Step::Pop { .. } | Step::Unmatched | Step::Lost | Step::Other => return,
        };
        let call = WholeCall {
            site,
            span,
            thread,
            since,
            may_lack_records: start != Start::Recorded,
            end: record.time,
            closing,
            fields,
            triggered: false,
        };
        // The triggering call is explained even if its entry record has been overwritten.
        let is_alike = |wanted: &TriggeringCall| {
            let is_as_long = call.duration().0.abs_diff(wanted.duration.0) <= wanted.duration.0 / 8;
            is_as_long && wanted.thread.is_none_or(|on| on == record.thread || span.is_some())
        };
        if let Some(wanted) = target.trigger.filter(is_alike) {
            keep_nearer(&mut trigger, &call, |call| call.end.0.abs_diff(wanted.end.0));
        }
        let whole = whole_duration(since, start, record.time, outcome);
        let Some(duration) = whole.or(outlasting_duration(since, start, record.time, outcome)) else { return };
        // Only slow calls outlast the rings, so they would bias what is typical.
        if whole.is_some() || durations.count() == 0 {
            let bucket = histogram.partition_point(|bucket| bucket.from_ns <= duration.0) - 1;
            histogram[bucket].count += 1;
            keep_nearer(&mut typical, &call, |call| call.duration().0.abs_diff(median.0));
        }
        let place = slowest.partition_point(|other| other.duration() >= duration);
        if place < top {
            slowest.insert(place, call);
            slowest.truncate(top);
        }
    })?;
    if let Some(trigger) = trigger {
        slowest.retain(|call| call.closing != trigger.closing);
        slowest.push(WholeCall { triggered: true, ..trigger });
        slowest.sort_by_key(|call| Reverse(call.triggered));
        slowest.truncate(top);
    }
    histogram.truncate(histogram.iter().rposition(|bucket| bucket.count > 0).map_or(0, |last| last + 1));
    histogram.drain(..histogram.iter().take_while(|bucket| bucket.count == 0).count());
    Ok(Selection { histogram, typical: typical.context("the trace changed while it was being read")?, slowest })
}

/// Gives calls that were selected from a cut of `source` the numbers that their closing records have in all of it.
pub fn renumber(source: &TraceSource<'_>, mut calls: Vec<&mut WholeCall>) -> Result<()> {
    let mut number = 0;
    source.scan(|_, record| {
        number += 1;
        let (Kind::Exit { site, .. } | Kind::End { site, .. }) = record.kind else { return };
        for call in
            calls.iter_mut().filter(|call| (call.end, call.site, call.span) == (record.time, site, record.kind.span()))
        {
            if call.span.is_some() || call.thread == record.thread {
                call.closing = number;
            }
        }
    })?;
    Ok(())
}

fn keep_nearer(best: &mut Option<WholeCall>, call: &WholeCall, distance: impl Fn(&WholeCall) -> u64) {
    if best.as_ref().is_none_or(|best| distance(call) < distance(best)) {
        *best = Some(call.clone());
    }
}
