//! TimeMerge records as a file has them into records that keep a reader's promises.

use std::collections::HashMap;

use super::{Batch, Kind, Nanos, Outcome, Record, SiteId, SpanId, Start, ThreadId, Tracker};

/// A stack deeper than this is forgotten scopes or a hostile file; its top frame makes way for the next.
const MAX_DEPTH: usize = 1 << 20;
/// How far down the stack a closing record looks for its frame, so that stray ones cannot take quadratic time.
const MAX_SEARCH: usize = 1 << 10;

/// Makes any records keep the promises of a [`Reader`](super::Reader), for those who write one.
///
/// It holds back time that would go backwards, finds the frame that each exit closes, and supplies an opening record
/// with [`Start::Unknown`] where there was none.
#[derive(Debug, Default)]
pub struct Assembler {
    now: Nanos,
    open: Tracker<Frame, SiteId>,
}

/// A call, or a resumed span, on a thread's stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function, or the span's site.
    pub site: SiteId,
    /// The span, or `None` for a call.
    pub span: Option<SpanId>,
    /// Whatever tells this frame from others of its site, for the reader that pushed it.
    pub mark: u64,
}

impl Frame {
    /// The record that pushes this frame.
    pub fn opening(self, start: Start) -> Kind {
        let Frame { site, span, .. } = self;
        span.map_or(Kind::Enter { site, start }, |span| Kind::Resume { site, span, start })
    }

    /// The record that removes this frame from under `above` others.
    pub fn closing(self, outcome: Outcome, above: u32) -> Kind {
        let Frame { site, span, .. } = self;
        span.map_or(Kind::Exit { site, outcome, above }, |span| Kind::Suspend { site, span, outcome, above })
    }

    #[inline(always)]
    fn matches(self, other: Frame) -> bool {
        (self.site, self.span) == (other.site, other.span)
    }
}

impl Assembler {
    /// An assembler at time 0, with nothing open.
    pub fn new() -> Assembler {
        Assembler::default()
    }

    /// Adds `record` to `out`, after whatever must come first. In an exit or suspend, `above` is only a hint.
    #[inline(always)]
    pub fn push(&mut self, out: &mut Batch, record: Record<'_>) {
        self.push_marked(out, record, 0);
    }

    /// As [`push`](Self::push), and a frame that the record opens gets `mark`.
    #[inline(always)]
    pub fn push_marked(&mut self, out: &mut Batch, mut record: Record<'_>, mark: u64) {
        self.now = self.now.max(record.time);
        record.time = self.now;
        let supplied = |kind| Record::new(record.time, record.thread, kind);
        match record.kind {
            Kind::Enter { site, .. } | Kind::Resume { site, .. } => {
                self.require_begin(out, record, site);
                if self.stack(record.thread).len() >= MAX_DEPTH {
                    self.unwind(out, record.thread, MAX_DEPTH - 1, Outcome::Unknown);
                }
                self.open.push(record.thread, Frame { site, span: record.kind.span(), mark });
            }
            Kind::Exit { site, outcome, above } | Kind::Suspend { site, outcome, above, .. } => {
                self.require_begin(out, record, site);
                let frame = Frame { site, span: record.kind.span(), mark };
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
    fn close_buried(&mut self, out: &mut Batch, record: Record<'_>, frame: Frame, outcome: Outcome, hint: usize) {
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
    pub fn stack(&self, thread: ThreadId) -> &[Frame] {
        self.open.stack(thread)
    }

    /// The spans that have begun and not ended.
    pub fn spans(&self) -> &HashMap<SpanId, SiteId> {
        self.open.spans()
    }
}
