//! The cuts by thread, name and duration.

use std::collections::{HashMap, HashSet};

use aftertrace_core::trace::{Error, FieldsBuf, Kind, Nanos, Origin, Record, SiteId, SpanId, Start, ThreadId, Tracker};

use super::long_call_prepass::LongCallPrepass;

pub struct RecordFilter<'a> {
    /// Empty for all.
    sites: HashSet<SiteId>,
    /// Empty for all.
    threads: HashSet<ThreadId>,
    prepass: Option<LongCallPrepass<'a>>,
    read: u64,
    now: Nanos,
    open: Tracker<FilterMatch, FilteredSpan>,
    /// The thread that made each region that is kept.
    regions: HashMap<(u64, Origin), ThreadId>,
}

/// Whether a call or span passes the cuts by name and duration.
#[derive(Clone, Copy)]
struct FilterMatch {
    /// It has a wanted name, or is inside a call or span that has one.
    named: bool,
    long: bool,
}

impl FilterMatch {
    fn kept(self) -> bool {
        self.named && self.long
    }
}

struct FilteredSpan {
    matched: FilterMatch,
    /// The last wanted thread that the span was seen on.
    seen_on: Option<ThreadId>,
    /// The parent and values for the span's opening record, which waits until the span is seen on a wanted thread.
    parent: Option<SpanId>,
    fields: FieldsBuf,
}

impl<'a> RecordFilter<'a> {
    pub fn new(
        sites: HashSet<SiteId>,
        threads: HashSet<ThreadId>,
        prepass: Option<LongCallPrepass<'a>>,
    ) -> RecordFilter<'a> {
        let (open, regions) = Default::default();
        RecordFilter { sites, threads, prepass, read: 0, now: Nanos(0), open, regions }
    }

    /// The time of the last record, kept or not.
    pub fn now(&self) -> Nanos {
        self.now
    }

    pub fn push(&mut self, mut record: Record<'_>, mut emit: impl FnMut(Record<'_>)) -> Result<(), Error> {
        (self.read, self.now) = (self.read + 1, record.time);
        if self.sites.is_empty() && self.threads.is_empty() && self.prepass.is_none() {
            emit(record);
            return Ok(());
        }
        let here = self.threads.is_empty() || self.threads.contains(&record.thread);
        let outside = FilterMatch { named: self.sites.is_empty(), long: true };
        let around = self.open.stack(record.thread).last().copied().unwrap_or(outside);
        let named = around.named || record.kind.site().is_some_and(|site| self.sites.contains(&site));
        let kept = match record.kind {
            Kind::Enter { .. } => {
                let matched = FilterMatch { named, long: self.is_long(record)? };
                self.open.push(record.thread, matched);
                here && matched.kept()
            }
            Kind::Exit { ref mut above, .. } | Kind::Suspend { ref mut above, .. } => {
                let Some(matched) = self.open.pop(record.thread, *above) else { return Ok(()) };
                let frames_above = self.open.stack(record.thread).iter().rev().take(*above as usize);
                *above = frames_above.filter(|frame| frame.kept()).count() as u32;
                here && matched.kept()
            }
            Kind::Begin { span, parent, .. } => {
                let matched = FilterMatch { named: named || self.is_named(parent), long: self.is_long(record)? };
                let fields = if here { FieldsBuf::new() } else { record.fields.into() };
                self.open.begin(span, FilteredSpan { matched, seen_on: here.then_some(record.thread), parent, fields });
                here && matched.kept()
            }
            Kind::Resume { .. } | Kind::Update { .. } | Kind::Follows { .. } | Kind::End { .. } => {
                self.push_span_record(record, here, emit);
                return Ok(());
            }
            Kind::Event { parent, .. } => here && around.long && (named || self.is_named(parent)),
            Kind::Annotate(region) if here && around.long && named => {
                self.regions.insert((region.address, region.origin), record.thread);
                true
            }
            // Keep the release of a kept region from any thread, or the region would look like a leak.
            Kind::Release { address, origin } => self.regions.remove(&(address, origin)).is_some_and(|owner| {
                record.thread = if here { record.thread } else { owner };
                true
            }),
            Kind::Lost { .. } => here,
            Kind::Annotate(_) | Kind::Read(_) | Kind::Write(_) | Kind::Cpu { .. } => here && around.long && named,
            Kind::Reserved(never) => never.unreachable(),
        };
        if kept {
            emit(record);
        }
        Ok(())
    }

    /// Takes a record about an open span. A span that also runs on unwanted threads begins on the first wanted thread
    /// that it is seen on, and ends on the last.
    fn push_span_record(&mut self, record: Record<'_>, here: bool, mut emit: impl FnMut(Record<'_>)) {
        let (Some(site), Some(id)) = (record.kind.site(), record.kind.span()) else { return };
        let resumes = matches!(record.kind, Kind::Resume { .. });
        if resumes {
            let matched = self.open.span(id).map_or(FilterMatch { named: false, long: false }, |span| span.matched);
            self.open.push(record.thread, matched);
        }
        if let Some(span) = self.open.span_mut(id).filter(|span| span.matched.kept()) {
            if here && span.seen_on.replace(record.thread).is_none() {
                let kind = Kind::Begin { site, span: id, parent: span.parent, start: Start::Unknown };
                emit(Record { kind, fields: span.fields.as_fields(), ..record });
            }
            match span.seen_on {
                Some(thread) if here || !resumes => emit(Record { thread, ..record }),
                None if matches!(record.kind, Kind::Update { .. }) => span.fields.update(record.fields),
                _ => {}
            }
        }
        if matches!(record.kind, Kind::End { .. }) {
            self.open.end(id);
        }
    }

    fn is_named(&self, span: Option<SpanId>) -> bool {
        span.and_then(|span| self.open.span(span)).is_some_and(|span| span.matched.named)
    }

    fn is_long(&mut self, opening: Record<'_>) -> Result<bool, Error> {
        self.prepass.as_mut().map_or(Ok(true), |prepass| prepass.is_long(self.read, opening))
    }
}
