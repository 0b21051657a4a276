//! The cuts by thread, by duration, and by the conditions on names and values.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use aftertrace_core::trace::{
    Catalog, Error, FieldsBuf, Kind, Nanos, Origin, Record, SiteId, SpanId, Start, ThreadId, Tracker,
};

use super::conditions::{Conditions, Met, MetByNumber};
use super::long_call_prepass::LongCallPrepass;

/// What a [`RecordFilter`] keeps.
#[derive(Clone)]
pub struct Selection {
    pub conditions: Conditions,
    /// What the lookup's prepass found. Without it, a span matches only from the update that gives it the value.
    pub late: Rc<MetByNumber>,
    /// Empty for all.
    pub threads: HashSet<ThreadId>,
}

pub struct RecordFilter<'a> {
    selection: Selection,
    wanted: Met,
    prepass: Option<LongCallPrepass<'a>>,
    hides_short_polls: bool,
    read: u64,
    /// How many calls and spans have begun.
    begun: u64,
    now: Nanos,
    open: Tracker<FilteredFrame, FilteredSpan>,
    /// What the ended spans met, by id. A task may begin after the span that spawned it has ended.
    ended: MetByNumber,
    /// The thread that made each region that is kept.
    regions: HashMap<(u64, Origin), ThreadId>,
}

/// How a call or span fares with the cuts, apart from the cut by thread.
#[derive(Clone, Copy)]
struct FilterMatch {
    /// The conditions that it meets, or that a call or span around it meets.
    met: Met,
    long: bool,
}

#[derive(Clone, Copy)]
struct FilteredFrame {
    matched: FilterMatch,
    span: Option<SpanId>,
    kept: bool,
}

struct FilteredSpan {
    site: SiteId,
    matched: FilterMatch,
    /// The last thread that the span was kept on.
    seen_on: Option<ThreadId>,
    /// The parent and values for the span's opening record, which waits until one of the span's records is kept.
    parent: Option<SpanId>,
    fields: FieldsBuf,
}

impl FilteredSpan {
    /// Notes that the span is kept on the thread of `record`. The first time, this emits the span's opening record.
    fn see(&mut self, span: SpanId, record: Record<'_>, emit: &mut impl FnMut(Record<'_>)) {
        if self.seen_on.replace(record.thread).is_none() {
            let kind = Kind::Begin { site: self.site, span, parent: self.parent, start: Start::Unknown };
            emit(Record { kind, fields: self.fields.as_fields(), ..record });
        }
    }
}

impl<'a> RecordFilter<'a> {
    pub fn new(selection: Selection, prepass: Option<LongCallPrepass<'a>>, hides_short_polls: bool) -> Self {
        let (wanted, (read, begun, now, open, ended, regions)) = (selection.conditions.all(), Default::default());
        RecordFilter { selection, wanted, prepass, hides_short_polls, read, begun, now, open, ended, regions }
    }

    /// The time of the last record, kept or not.
    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn push(
        &mut self,
        catalog: &Catalog,
        mut record: Record<'_>,
        mut emit: impl FnMut(Record<'_>),
    ) -> Result<(), Error> {
        (self.read, self.now) = (self.read + 1, record.time);
        let threads = &self.selection.threads;
        if self.wanted == Met::NONE && threads.is_empty() && self.prepass.is_none() {
            emit(record);
            return Ok(());
        }
        let here = threads.is_empty() || threads.contains(&record.thread);
        let outside = FilterMatch { met: Met::NONE, long: true };
        let around = self.open.stack(record.thread).last().map_or(outside, |frame| frame.matched);
        let own = self.selection.conditions.met_by(catalog, record);
        let inside = FilterMatch { met: around.met | own, ..around };
        let kept = match record.kind {
            Kind::Enter { .. } => {
                let matched = self.judge_opening(record, inside.met)?;
                let kept = here && self.passes(matched);
                self.open.push(record.thread, FilteredFrame { matched, span: None, kept });
                kept
            }
            Kind::Exit { ref mut above, .. } | Kind::Suspend { ref mut above, .. } => {
                let Some(frame) = self.open.pop(record.thread, *above) else { return Ok(()) };
                let frames_above = self.open.stack(record.thread).iter().rev().take(*above as usize);
                *above = frames_above.filter(|frame| frame.kept).count() as u32;
                frame.kept
            }
            Kind::Begin { site, span, parent, start } => {
                // A span whose start is lost did not begin inside the frames where it is first seen.
                let met = if start == Start::Unknown { own } else { inside.met };
                let matched = self.judge_opening(record, met | self.met_by_parent(parent))?;
                let kept = here && self.passes(matched);
                let fields = if kept { FieldsBuf::new() } else { record.fields.into() };
                let seen_on = kept.then_some(record.thread);
                self.open.begin(span, FilteredSpan { site, matched, seen_on, parent, fields });
                kept
            }
            Kind::Resume { span, .. } => self.resume(record, span, inside.met, here, &mut emit)?,
            Kind::Update { span, .. } | Kind::Follows { span, .. } | Kind::End { span, .. } => {
                self.push_span_record(record, span, own, here, emit);
                return Ok(());
            }
            Kind::Wake { span, .. } => here && self.open.span(span).is_some_and(|span| span.seen_on.is_some()),
            Kind::Event { parent, .. } => {
                here && self.passes(FilterMatch { met: inside.met | self.met_by_parent(parent), ..inside })
            }
            Kind::Annotate(region) if here && self.passes(inside) => {
                self.regions.insert((region.address, region.origin), record.thread);
                true
            }
            // Keep the release of a kept region from any thread, or the region would look like a leak.
            Kind::Release { address, origin } => self.regions.remove(&(address, origin)).is_some_and(|owner| {
                record.thread = if here { record.thread } else { owner };
                true
            }),
            Kind::Lost { .. } => here,
            Kind::Annotate(_) | Kind::Read(_) | Kind::Write(_) | Kind::Cpu { .. } => here && self.passes(inside),
            Kind::Reserved(never) => never.unreachable(),
        };
        if kept {
            emit(record);
        }
        Ok(())
    }

    fn passes(&self, matched: FilterMatch) -> bool {
        matched.long && matched.met.includes(self.wanted)
    }

    /// Judges the call or span that `opening` begins, which is already known to meet `met`.
    fn judge_opening(&mut self, opening: Record<'_>, met: Met) -> Result<FilterMatch, Error> {
        self.begun += 1;
        Ok(FilterMatch { met: met | self.selection.late.get(self.begun), long: self.is_long(opening)? })
    }

    /// Pushes the frame of a poll, and says whether it is kept. A poll is inside the frames under it, even if its span
    /// began elsewhere.
    fn resume(
        &mut self,
        record: Record<'_>,
        id: SpanId,
        around: Met,
        here: bool,
        emit: &mut impl FnMut(Record<'_>),
    ) -> Result<bool, Error> {
        let own = self.open.span(id).map_or(FilterMatch { met: Met::NONE, long: false }, |span| span.matched);
        let matched = FilterMatch { met: own.met | around, ..own };
        let passes = here && self.passes(matched);
        if let Some(span) = self.open.span_mut(id).filter(|_| passes) {
            span.see(id, record, emit);
        }
        let kept = passes && (!self.hides_short_polls || self.is_long(record)?);
        self.open.push(record.thread, FilteredFrame { matched, span: Some(id), kept });
        Ok(kept)
    }

    /// Takes a record about an open span, whose own values meet `own`. A span that also runs on unwanted threads begins
    /// on the first wanted thread that it is seen on, and ends on the last.
    fn push_span_record(&mut self, record: Record<'_>, id: SpanId, own: Met, here: bool, mut emit: impl FnMut(Record)) {
        if let Some(poll) = self.open.stack_mut(record.thread).last_mut().filter(|frame| frame.span == Some(id)) {
            poll.matched.met |= own;
        }
        let Some(span) = self.open.span_mut(id) else { return };
        span.matched.met |= own;
        if here && span.matched.long && span.matched.met.includes(self.wanted) {
            span.see(id, record, &mut emit);
        }
        match span.seen_on {
            Some(thread) => emit(Record { thread: if here { record.thread } else { thread }, ..record }),
            None if matches!(record.kind, Kind::Update { .. }) => span.fields.update(record.fields),
            None => {}
        }
        if matches!(record.kind, Kind::End { .. }) {
            self.ended.add(id.get(), span.matched.met);
            self.open.end(id);
        }
    }

    fn met_by_parent(&self, parent: Option<SpanId>) -> Met {
        let Some(id) = parent else { return Met::NONE };
        let not_open = || self.ended.get(id.get()) | self.selection.conditions.met_by_span(id);
        self.open.span(id).map_or_else(not_open, |span| span.matched.met)
    }

    fn is_long(&mut self, opening: Record<'_>) -> Result<bool, Error> {
        self.prepass.as_mut().map_or(Ok(true), |prepass| prepass.is_long(self.read, opening))
    }
}
