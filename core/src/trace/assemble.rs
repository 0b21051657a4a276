//! Repairs the records of a file so that they keep a reader's promises.

use std::collections::HashMap;

use super::batch::Batch;
use super::ids::{Nanos, SiteId, SpanId, ThreadId};
use super::record::{Kind, Outcome, Record, Start};
use super::tracker::Tracker;

/// Only leaked scopes or a hostile file make a deeper stack. At this depth, each new frame closes the top one.
const MAX_DEPTH: usize = 1 << 20;
/// How many frames a closing record searches for its own. The limit keeps stray exits from taking quadratic time.
const MAX_SEARCH: usize = 1 << 10;

/// Helps a [`Reader`](super::Reader) keep its promises, whatever records its file has.
///
/// It keeps time from going backwards, finds the frame that each exit closes, and supplies an opening record with
/// [`Start::Unknown`] where there was none.
#[derive(Debug, Default)]
pub struct Assembler {
    now: Nanos,
    open: Tracker<StackFrame, SiteId>,
}

/// A call, or a resumed span, on a thread's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackFrame {
    /// The function, or the span's site.
    pub site: SiteId,
    /// The span, or `None` for a call.
    pub span: Option<SpanId>,
    /// A number of the reader's choice, which distinguishes this frame from other frames of the same site.
    pub key: u64,
}

impl StackFrame {
    /// The record that pushes this frame.
    pub fn opening(self, start: Start) -> Kind {
        let StackFrame { site, span, .. } = self;
        span.map_or(Kind::Enter { site, start }, |span| Kind::Resume { site, span, start })
    }

    /// The record that removes this frame from under `above` others.
    pub fn closing(self, outcome: Outcome, above: u32) -> Kind {
        let StackFrame { site, span, .. } = self;
        span.map_or(Kind::Exit { site, outcome, above }, |span| Kind::Suspend { site, span, outcome, above })
    }

    #[inline(always)]
    fn matches(self, other: StackFrame) -> bool {
        (self.site, self.span) == (other.site, other.span)
    }
}

impl Assembler {
    /// An assembler at time 0, with nothing open.
    pub fn new() -> Assembler {
        Assembler::default()
    }

    /// Adds `record` to `out`, after any missing record that must precede it. The record's `above` is only a hint.
    #[inline(always)]
    pub fn push(&mut self, out: &mut Batch, record: Record<'_>) {
        self.push_keyed(out, record, 0);
    }

    /// As [`push`](Self::push). If the record opens a frame, that frame gets `key`.
    #[inline(always)]
    pub fn push_keyed(&mut self, out: &mut Batch, mut record: Record<'_>, key: u64) {
        self.now = self.now.max(record.time);
        record.time = self.now;
        let supplied = |kind| Record::new(record.time, record.thread, kind);
        match record.kind {
            Kind::Enter { site, .. } | Kind::Resume { site, .. } => {
                self.require_begin(out, record, site);
                if self.stack(record.thread).len() >= MAX_DEPTH {
                    self.unwind(out, record.thread, MAX_DEPTH - 1, Outcome::Unknown);
                }
                self.open.push(record.thread, StackFrame { site, span: record.kind.span(), key });
            }
            Kind::Exit { site, outcome, above } | Kind::Suspend { site, outcome, above, .. } => {
                self.require_begin(out, record, site);
                let frame = StackFrame { site, span: record.kind.span(), key };
                if above != 0 || !self.stack(record.thread).last().is_some_and(|top| top.matches(frame)) {
                    return self.close_buried(out, record, frame, outcome, above as usize);
                }
                self.open.pop(record.thread, 0);
            }
            Kind::Begin { site, span, .. } => {
                if let Some(site) = self.open.replace(span, site) {
                    out.push(supplied(Kind::End { site, span, outcome: Outcome::Unknown }));
                }
            }
            Kind::End { site, span, .. } => {
                if self.open.end(span).is_none() {
                    out.push(supplied(Kind::Begin { site, span, parent: None, start: Start::Unknown }));
                }
            }
            Kind::Update { site, .. } | Kind::Follows { site, .. } => self.require_begin(out, record, site),
            // A wake on one thread can cross the end of its future on another.
            Kind::Wake { span, .. } if self.open.span(span).is_none() => return,
            Kind::Wake { .. } => {}
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => {}
            Kind::Event { .. } | Kind::Lost { .. } | Kind::Cpu { .. } => {}
            Kind::Reserved(never) => never.unreachable(),
        }
        out.push(record);
    }

    /// Supplies a begin if `record` is about a span that is not open.
    #[inline(always)]
    fn require_begin(&mut self, out: &mut Batch, Record { time, thread, kind, .. }: Record<'_>, site: SiteId) {
        if let Some(span) = kind.span().filter(|&span| self.open.replace(span, site).is_none()) {
            out.push(Record::new(time, thread, Kind::Begin { site, span, parent: None, start: Start::Unknown }));
        }
    }

    /// Closes a frame that is not on top of its stack, and supplies its opening record if it is not on the stack.
    #[cold]
    fn close_buried(&mut self, out: &mut Batch, record: Record<'_>, frame: StackFrame, outcome: Outcome, hint: usize) {
        let from_top = || self.stack(record.thread).iter().rev().take(MAX_SEARCH).map(|open| open.matches(frame));
        let above = if from_top().nth(hint) == Some(true) { Some(hint) } else { from_top().position(|found| found) };
        match above {
            Some(above) => _ = self.open.pop(record.thread, above as u32),
            None => out.push(Record::new(record.time, record.thread, frame.opening(Start::Unknown))),
        }
        out.push(Record { kind: frame.closing(outcome, above.unwrap_or(0) as u32), ..record });
    }

    /// Closes the thread's frames, from the top, until `depth` are left.
    pub fn unwind(&mut self, out: &mut Batch, thread: ThreadId, depth: usize, outcome: Outcome) {
        for frame in (depth..self.stack(thread).len()).filter_map(|_| self.open.pop(thread, 0)) {
            out.push(Record::new(self.now, thread, frame.closing(outcome, 0)));
        }
    }

    /// The time of the last record.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// The thread's open frames, the outermost first.
    #[inline(always)]
    pub fn stack(&self, thread: ThreadId) -> &[StackFrame] {
        self.open.stack(thread)
    }

    /// The spans that have begun and not ended.
    pub fn spans(&self) -> &HashMap<SpanId, SiteId> {
        self.open.spans()
    }
}
