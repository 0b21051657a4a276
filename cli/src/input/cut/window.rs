//! The cut by time.

use std::collections::{BTreeMap, HashMap};

use aftertrace_core::trace::{FieldsBuf, Kind, Nanos, Open, Origin, Record, Region, Start, ThreadId};

use crate::input::gaps::Gap;

/// Drops the records before `since`, and restores the calls, spans and regions that are open at that time.
pub struct TimeWindow {
    pub since: Nanos,
    /// `None` if the window ends before the trace starts.
    pub until: Option<Nanos>,
    /// `None` once the window has been reached.
    before: Option<EarlierState>,
    /// The gaps that reach into the window, but whose losses are reported outside it.
    edge_gaps: Vec<Gap>,
}

#[derive(Default)]
struct EarlierState {
    open: Open,
    regions: HashMap<(u64, Origin), (Nanos, ThreadId, Region, FieldsBuf)>,
    cpus: BTreeMap<ThreadId, u32>,
}

impl TimeWindow {
    pub fn new(since: Nanos, until: Option<Nanos>, edge_gaps: Vec<Gap>) -> TimeWindow {
        TimeWindow { since, until, before: Some(EarlierState::default()), edge_gaps }
    }

    pub fn reaches(&self, time: Nanos) -> bool {
        time >= self.since
    }

    pub fn push(&mut self, record: Record<'_>, emit: &mut impl FnMut(Record<'_>)) {
        match &mut self.before {
            None => emit(record),
            Some(before) if record.time < self.since => before.push(record),
            Some(_) => {
                self.restore(emit);
                emit(record);
            }
        }
    }

    /// Emits the opening record of everything that is open, each with its original time. Later calls do nothing.
    pub fn restore(&mut self, emit: &mut impl FnMut(Record<'_>)) {
        let Some(before) = self.before.take() else { return };
        let restored = |start| if start == Start::Recorded { Start::Restored } else { start };
        let mut records = Vec::new();
        for open in before.open.spans() {
            let kind =
                Kind::Begin { site: open.site, span: open.span, parent: open.parent, start: restored(open.start) };
            records.push(Record { time: open.since, thread: open.thread, kind, fields: open.fields.as_fields() });
        }
        for (thread, stack) in before.open.stacks() {
            records.extend(stack.iter().map(|frame| {
                let (site, start) = (frame.site, restored(frame.start));
                let kind = frame.span.map_or(Kind::Enter { site, start }, |span| Kind::Resume { site, span, start });
                Record { time: frame.since, thread, kind, fields: frame.fields.as_fields() }
            }));
        }
        let mut regions: Vec<_> = before.regions.values().collect();
        regions.sort_by_key(|(_, _, region, _)| (region.address, region.origin != Origin::Heap));
        records.extend(regions.into_iter().map(|&(time, thread, region, ref fields)| {
            let kind = Kind::Annotate(Region { start: restored(region.start), ..region });
            Record { time, thread, kind, fields: fields.as_fields() }
        }));
        records.extend(before.cpus.iter().map(|(&thread, &cpu)| Record::new(self.since, thread, Kind::Cpu { cpu })));
        records.extend(self.edge_gaps.iter().filter(|gap| gap.reported < self.since).map(|gap| loss(gap, self.since)));
        // The sort is stable, so a span still begins before it resumes, and each stack keeps its order.
        records.sort_by_key(|record| record.time);
        records.into_iter().for_each(emit);
    }

    /// Reports the gaps that are still open at `until`. Call it after the window's last record.
    pub fn close(&self, emit: &mut impl FnMut(Record<'_>)) {
        let Some(until) = self.until else { return };
        self.edge_gaps.iter().filter(|gap| gap.reported > until).for_each(|gap| emit(loss(gap, until)));
    }
}

/// The part of a gap that is inside the window. How many of its records belong there is unknown.
fn loss(gap: &Gap, time: Nanos) -> Record<'static> {
    Record::new(time, gap.thread, Kind::Lost { count: 0, cause: gap.cause })
}

impl EarlierState {
    fn push(&mut self, record: Record<'_>) {
        match record.kind {
            Kind::Annotate(region) => {
                let kept = (record.time, record.thread, region, record.fields.into());
                self.regions.insert((region.address, region.origin), kept);
            }
            Kind::Release { address, origin } => drop(self.regions.remove(&(address, origin))),
            Kind::Cpu { cpu } => drop(self.cpus.insert(record.thread, cpu)),
            Kind::Enter { .. }
            | Kind::Exit { .. }
            | Kind::Begin { .. }
            | Kind::Resume { .. }
            | Kind::Suspend { .. }
            | Kind::End { .. }
            | Kind::Update { .. } => drop(self.open.push(record)),
            // These kinds leave no state behind to restore.
            Kind::Follows { .. }
            | Kind::Wake { .. }
            | Kind::Event { .. }
            | Kind::Read(_)
            | Kind::Write(_)
            | Kind::Lost { .. } => {}
            Kind::Reserved(never) => never.unreachable(),
        }
    }
}
