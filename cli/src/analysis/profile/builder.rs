//! Following the stacks and spans of a trace into a profile's rows. A plain call costs no hashing or allocation.

use std::collections::HashMap;

use aftertrace_core::trace::{Batch, Datum, Kind, Nanos, Outcome, Record, SiteId, SpanId, Start};

use super::rows::{Rows, Traits};
use super::{Grouping, Row, whole_duration};

/// As a thread's last time, it makes the stretch up to its next record count for nobody.
const GAP: Nanos = Nanos(u64::MAX);
/// How many ancestors a span looks through for its own recursion.
const FARTHEST_ANCESTOR: usize = 32;
/// How many ended spans are remembered, since a task may begin after the span that spawned it has ended.
const REMEMBERED: u64 = 1 << 14;

pub struct Builder {
    rows: Rows,
    threads: Vec<Stack>,
    spans: HashMap<SpanId, Span>,
    ended: Box<[Option<(SpanId, u32)>]>,
}

#[derive(Default)]
struct Stack {
    frames: Vec<Frame>,
    /// When the innermost frame last changed.
    changed: Nanos,
}

#[derive(Clone, Copy)]
struct Frame {
    slot: u32,
    row: u32,
    start: Start,
    since: Nanos,
    own: u64,
    /// The slot's `counted` at `since`.
    counted: u64,
    /// The innermost span at or under this frame.
    within: Option<SpanId>,
}

struct Span {
    slot: u32,
    row: u32,
    parent: Option<SpanId>,
    /// The nearest ancestor of the same row.
    outer: Option<SpanId>,
    start: Start,
    since: Nanos,
    own: u64,
    busy: u64,
    /// How many stacks it is on, and since when it is on any.
    entered: (u32, Nanos),
    /// The total and busy time of its recursion, which count only if it is cut off itself.
    inner: (u64, u64),
}

impl Stack {
    #[inline(always)]
    fn advance(&mut self, now: Nanos) -> Option<&Frame> {
        let passed = now.since(std::mem::replace(&mut self.changed, now));
        let top = self.frames.last_mut()?;
        top.own += passed.0;
        Some(top)
    }

    #[inline(always)]
    fn open(&mut self, frame: Frame) {
        if frame.start == Start::Restored {
            self.changed = GAP;
        }
        self.frames.push(frame);
    }

    #[inline(always)]
    fn close(&mut self, now: Nanos, above: u32) -> Option<Frame> {
        self.advance(now);
        if above == 0 {
            return self.frames.pop();
        }
        Some(self.frames.remove(self.frames.len().checked_sub(above as usize + 1)?))
    }
}

#[inline(always)]
fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl Builder {
    pub fn new(grouping: Grouping) -> Builder {
        let ended = vec![None; REMEMBERED as usize].into();
        Builder { rows: Rows::new(grouping), threads: Vec::new(), spans: HashMap::new(), ended }
    }

    /// `sites` include those that `batch` is the first to use.
    pub fn add(&mut self, sites: &[(SiteId, Traits)], batch: &Batch) {
        self.rows.traits.extend(sites.iter().copied());
        for record in batch.iter() {
            match record.kind {
                Kind::Enter { site, start } => self.enter(record, site, start),
                Kind::Exit { outcome, above, .. } => self.exit(record, outcome, above),
                _ => self.add_other(record),
            }
        }
    }

    /// Kept out of line, so that the loop over plain calls stays small.
    #[inline(never)]
    fn add_other(&mut self, record: Record<'_>) {
        match record.kind {
            Kind::Begin { site, span, parent, start } => self.begin(record, site, span, parent, start),
            Kind::Resume { span, start, .. } => self.resume(record, span, start),
            Kind::Suspend { span, above, .. } => self.suspend(record, span, above),
            Kind::End { span, outcome, .. } => self.end(record, span, outcome),
            Kind::Lost { .. } => record.thread.entry(&mut self.threads).changed = GAP,
            _ => {}
        }
    }

    #[inline(always)]
    fn enter(&mut self, record: Record<'_>, site: SiteId, start: Start) {
        let stack = record.thread.entry(&mut self.threads);
        let (parent, within) = stack.advance(record.time).map_or((None, None), |top| (Some(top.row), top.within));
        let slot = self.rows.slot(record.thread, parent, site);
        let found = &self.rows.slots[slot as usize];
        stack.open(Frame { slot, row: found.row, start, since: record.time, own: 0, counted: found.counted, within });
    }

    #[inline(always)]
    fn exit(&mut self, record: Record<'_>, outcome: Outcome, above: u32) {
        let stack = record.thread.entry(&mut self.threads);
        let Some(frame) = stack.close(record.time, above) else { return };
        let row = &mut self.rows.rows[frame.row as usize];
        count_failure(row, record, outcome);
        match whole_duration(frame.since, frame.start, record.time, outcome) {
            None => cut_off(row, frame.own),
            Some(_) if row.untimed => {
                row.untimed_calls += 1;
                // Its records only borrow a time, so whatever passed belongs to its caller.
                if let Some(caller) = stack.frames.last_mut() {
                    add(&mut caller.own, frame.own);
                }
            }
            Some(duration) => {
                let counted = &mut self.rows.slots[frame.slot as usize].counted;
                let new = duration.0.saturating_sub(counted.wrapping_sub(frame.counted));
                *counted = counted.wrapping_add(new);
                add(&mut row.total, new);
                add(&mut row.own, frame.own);
                row.durations.add(duration);
            }
        }
    }

    fn begin(&mut self, record: Record<'_>, site: SiteId, span: SpanId, parent: Option<SpanId>, start: Start) {
        // The stack says more than the parent does, but only if it is the parent's own.
        let top = record.thread.entry(&mut self.threads).frames.last();
        let on_stack = top.filter(|top| top.within == parent && start == Start::Recorded).map(|top| top.row);
        let parent_row = on_stack.or_else(|| self.row_of_span(parent?));
        let slot = self.rows.slot(record.thread, parent_row, site);
        let row = self.rows.slots[slot as usize].row;
        self.rows.rows[row as usize].is_span = true;
        let open = |id: Option<SpanId>| self.spans.get_key_value(&id?);
        let mut ancestors = std::iter::successors(open(parent), |(_, span)| open(span.parent)).take(FARTHEST_ANCESTOR);
        let outer = ancestors.find(|(_, ancestor)| ancestor.row == row).map(|(&id, _)| id);
        let (since, entered) = (record.time, (0, record.time));
        self.spans
            .insert(span, Span { slot, row, parent, outer, start, since, own: 0, busy: 0, entered, inner: (0, 0) });
    }

    fn row_of_span(&self, id: SpanId) -> Option<u32> {
        let ended = || self.ended[(id.get() % REMEMBERED) as usize].filter(|ended| ended.0 == id).map(|ended| ended.1);
        self.spans.get(&id).map(|span| span.row).or_else(ended)
    }

    fn resume(&mut self, record: Record<'_>, id: SpanId, start: Start) {
        let Some(span) = self.spans.get_mut(&id) else { return };
        span.entered = (span.entered.0 + 1, if span.entered.0 == 0 { record.time } else { span.entered.1 });
        let stack = record.thread.entry(&mut self.threads);
        stack.advance(record.time);
        let Span { slot, row, .. } = *span;
        stack.open(Frame { slot, row, start, since: record.time, own: 0, counted: 0, within: Some(id) });
    }

    fn suspend(&mut self, record: Record<'_>, id: SpanId, above: u32) {
        let frame = record.thread.entry(&mut self.threads).close(record.time, above);
        let (Some(frame), Some(span)) = (frame, self.spans.get_mut(&id)) else { return };
        add(&mut span.own, frame.own);
        if span.entered.0 == 1 {
            add(&mut span.busy, record.time.since(span.entered.1).0);
        }
        span.entered.0 = span.entered.0.saturating_sub(1);
    }

    fn end(&mut self, record: Record<'_>, id: SpanId, outcome: Outcome) {
        let Some(span) = self.spans.remove(&id) else { return };
        self.ended[(id.get() % REMEMBERED) as usize] = Some((id, span.row));
        let row = &mut self.rows.rows[span.row as usize];
        count_failure(row, record, outcome);
        let (total, busy) = match whole_duration(span.since, span.start, record.time, outcome) {
            None => {
                cut_off(row, span.own);
                span.inner
            }
            Some(_) if row.untimed => return row.untimed_calls += 1,
            Some(duration) => {
                row.durations.add(duration);
                add(&mut row.own, span.own);
                let still_entered = if span.entered.0 > 0 { record.time.since(span.entered.1).0 } else { 0 };
                (duration.0, span.busy.saturating_add(still_entered))
            }
        };
        let sums = match span.outer.and_then(|outer| self.spans.get_mut(&outer)) {
            Some(Span { inner, .. }) => (&mut inner.0, &mut inner.1),
            None => (&mut row.total, &mut row.busy),
        };
        add(sums.0, total);
        add(sums.1, busy);
    }

    /// `end` is the time of the last record.
    pub fn finish(mut self, end: Nanos) -> Vec<Row> {
        let mut rows = self.rows.rows;
        for stack in &mut self.threads {
            stack.advance(end);
            for frame in &stack.frames {
                let row = &mut rows[frame.row as usize];
                row.cut_off += u64::from(!row.is_span);
                add(&mut row.cut_off_own, frame.own);
            }
        }
        for span in self.spans.values() {
            let row = &mut rows[span.row as usize];
            cut_off(row, span.own);
            add(&mut row.total, span.inner.0);
            add(&mut row.busy, span.inner.1);
        }
        rows.iter_mut().for_each(|row| row.durations.finish());
        rows
    }
}

fn cut_off(row: &mut Row, own: u64) {
    row.cut_off += 1;
    add(&mut row.cut_off_own, own);
}

#[inline(always)]
fn count_failure(row: &mut Row, closing: Record<'_>, outcome: Outcome) {
    if outcome != Outcome::Returned || !closing.fields.is_empty() {
        let error = row.error_slot.and_then(|slot| closing.fields.get(slot));
        row.errors += u64::from(error.is_some_and(|error| error != Datum::Null));
        row.panics += u64::from(outcome == Outcome::Unwound);
        row.cancelled += u64::from(outcome == Outcome::Cancelled);
    }
}
