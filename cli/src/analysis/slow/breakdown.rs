//! Taking one call apart: where each moment of it went, and what else was going on.

use std::collections::{BTreeMap, HashMap};

use aftertrace_core::trace::{
    Catalog, Closed, FieldsBuf, Kind, Nanos, Open, OpenFrame, Outcome, Record, SiteId, SpanId, Start, ThreadId,
};

use super::selection::Call;

/// How many overlapping calls are kept for each thread.
const KEPT_OVERLAPS: usize = 16;

/// What a call was doing at a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doing {
    /// This function or span was innermost on its stack.
    Running(SiteId),
    /// It was on no stack, and this was its newest open span.
    Waiting(SiteId),
    /// The records are lost.
    Lost,
}

#[derive(Clone, Default)]
pub struct Part {
    pub time: u64,
    /// How many times it was called.
    pub calls: u64,
    /// Its longest unbroken stretch.
    pub longest: (Nanos, Nanos),
}

/// A call, or one poll of a span, that is no part of the probed call and overlaps it.
#[derive(Clone)]
pub struct Overlap {
    pub thread: ThreadId,
    pub site: SiteId,
    pub fields: FieldsBuf,
    pub since: Nanos,
    /// `None` if the trace does not have it.
    pub end: Option<Nanos>,
    pub shared: Nanos,
}

impl Overlap {
    /// How long it shares with a stretch of time.
    pub fn during(&self, (from, to): (Nanos, Nanos)) -> Nanos {
        self.end.map_or(to, |end| end.min(to)).since(self.since.max(from))
    }
}

pub struct Probe {
    pub call: Call,
    pub parts: BTreeMap<Doing, Part>,
    /// Inner calls come before those that contain them.
    pub overlaps: BTreeMap<ThreadId, Vec<Overlap>>,
    /// What it is doing, and since when.
    doing: Option<(Doing, Nanos)>,
    /// The time of its last record.
    seen: Nanos,
    /// Its open spans, itself included, by the numbers of their opening records.
    family: BTreeMap<u64, SiteId>,
    numbers: HashMap<SpanId, u64>,
    /// Those of its spans that are on a stack.
    running: Vec<(ThreadId, SpanId)>,
}

impl Probe {
    pub fn new(call: Call) -> Probe {
        let (parts, overlaps, family, numbers, running) = Default::default();
        Probe { seen: call.since, call, parts, overlaps, doing: None, family, numbers, running }
    }

    /// Takes the trace's `number`-th record, which `open` has already taken and which closed `closed`.
    #[inline]
    pub fn push(&mut self, catalog: &Catalog, open: &Open, number: u64, record: Record<'_>, closed: Option<&Closed>) {
        if record.time < self.call.since {
            return;
        }
        let is_own = number <= self.call.closing && self.follow(catalog, open, number, record);
        match (closed, record.kind) {
            (Some(Closed::Frame(frame)), Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. }) if !is_own => {
                let end = (outcome != Outcome::Unfinished).then_some(record.time);
                self.note_overlap(catalog, open, record.thread, frame, end);
            }
            _ => {}
        }
    }

    /// Notes the calls that never ended.
    pub fn finish(&mut self, catalog: &Catalog, open: &Open) {
        for (thread, stack) in open.stacks() {
            stack.iter().rev().for_each(|frame| self.note_overlap(catalog, open, thread, frame, None));
        }
    }

    /// Says whether the record is the call's own.
    fn follow(&mut self, catalog: &Catalog, open: &Open, number: u64, record: Record<'_>) -> bool {
        let Record { time, thread, kind, .. } = record;
        let is_own = match self.call.span {
            None => thread == self.call.thread,
            Some(root) => self.follow_family(root, number, record),
        };
        if !is_own {
            return false;
        }
        let next = match kind {
            _ if number == self.call.closing => None,
            Kind::Lost { .. } => {
                self.switch(Some(Doing::Lost), self.seen);
                return true;
            }
            _ => self.now_doing(catalog, open),
        };
        if let Kind::Enter { site, start: Start::Recorded } | Kind::Begin { site, start: Start::Recorded, .. } = kind {
            self.parts.entry(Doing::Running(site)).or_default().calls += 1;
        }
        self.switch(next, time);
        self.seen = time;
        true
    }

    fn follow_family(&mut self, root: SpanId, number: u64, record: Record<'_>) -> bool {
        let is_member = |span: SpanId| self.numbers.contains_key(&span);
        match record.kind {
            Kind::Begin { site, span, parent, .. } if span == root || parent.is_some_and(is_member) => {
                self.numbers.insert(span, number);
                self.family.insert(number, site);
            }
            Kind::Resume { span, .. } if is_member(span) => self.running.push((record.thread, span)),
            Kind::Suspend { span, .. } if self.running.contains(&(record.thread, span)) => {
                let at = self.running.iter().rposition(|&entry| entry == (record.thread, span));
                at.map(|at| self.running.remove(at));
            }
            Kind::End { span, .. } if is_member(span) => {
                self.numbers.remove(&span).and_then(|number| self.family.remove(&number));
            }
            _ => return self.running.iter().any(|&(thread, _)| thread == record.thread),
        }
        true
    }

    fn now_doing(&self, catalog: &Catalog, open: &Open) -> Option<Doing> {
        let thread = match self.call.span {
            None => Some(self.call.thread),
            Some(_) => self.running.last().map(|&(thread, _)| thread),
        };
        match thread {
            Some(thread) => {
                let innermost =
                    open.stack(thread).iter().rev().take(64).find(|frame| !catalog.site(frame.site).untimed);
                Some(Doing::Running(innermost.map_or(self.call.site, |frame| frame.site)))
            }
            None => self.family.last_key_value().map(|(_, &site)| Doing::Waiting(site)),
        }
    }

    fn switch(&mut self, next: Option<Doing>, time: Nanos) {
        if self.doing.map(|(doing, _)| doing) == next {
            return;
        }
        if let Some((doing, since)) = std::mem::replace(&mut self.doing, next.map(|next| (next, time))) {
            let part = self.parts.entry(doing).or_default();
            part.time += time.since(since).0;
            if time.since(since) > part.longest.1.since(part.longest.0) {
                part.longest = (since, time);
            }
        }
    }

    fn note_overlap(
        &mut self,
        catalog: &Catalog,
        open: &Open,
        thread: ThreadId,
        frame: &OpenFrame,
        end: Option<Nanos>,
    ) {
        let call = &self.call;
        let shared = end.map_or(call.end, |end| end.min(call.end)).since(frame.since.max(call.since));
        let is_caller = thread == call.thread && (call.span.is_none() || shared == call.duration());
        if shared == Nanos(0) || is_caller || catalog.site(frame.site).untimed {
            return;
        }
        let kept = self.overlaps.entry(thread).or_default();
        if kept.len() == KEPT_OVERLAPS {
            let least = kept.iter().enumerate().min_by_key(|(_, overlap)| overlap.shared);
            let Some((at, _)) = least.filter(|(_, least)| least.shared < shared) else { return };
            kept.remove(at);
        }
        let fields = frame.span.and_then(|span| open.span(span)).map_or(&frame.fields, |span| &span.fields).clone();
        kept.push(Overlap { thread, site: frame.site, fields, since: frame.since, end, shared });
    }
}
