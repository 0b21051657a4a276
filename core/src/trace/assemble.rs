//! TimeMerge records as a file has them into records that keep a reader's promises.

use std::collections::HashMap;

use super::{Batch, Kind, Nanos, Outcome, Record, SiteId, SpanId, Start, ThreadId};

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
    stacks: Vec<Vec<Frame>>,
    spans: HashMap<SpanId, SiteId>,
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
        match record.kind {
            Kind::Enter { site, .. } => self.open(out, record, Frame { site, span: None, mark }),
            Kind::Exit { site, outcome, above } => {
                self.close(out, record, Frame { site, span: None, mark }, outcome, above);
            }
            Kind::Read(_) | Kind::Write(_) => out.push(record),
            _ => self.push_other(out, record, mark),
        }
    }

    fn push_other(&mut self, out: &mut Batch, record: Record<'_>, mark: u64) {
        let (Some(site), Some(span)) = (record.kind.site(), record.kind.span()) else {
            return out.push(record);
        };
        let known = match record.kind {
            Kind::End { .. } => self.spans.remove(&span),
            _ => self.spans.insert(span, site),
        };
        let supply = |kind| Record::new(record.time, record.thread, kind);
        match (record.kind, known) {
            (Kind::Begin { .. }, Some(site)) => out.push(supply(Kind::End { site, span, outcome: Outcome::Unknown })),
            (Kind::Begin { .. }, None) | (_, Some(_)) => {}
            (_, None) => out.push(supply(Kind::Begin { site, span, parent: None, start: Start::Unknown })),
        }
        let frame = Frame { site, span: Some(span), mark };
        match record.kind {
            Kind::Resume { .. } => self.open(out, record, frame),
            Kind::Suspend { outcome, above, .. } => self.close(out, record, frame, outcome, above),
            _ => out.push(record),
        }
    }

    #[inline(always)]
    fn open(&mut self, out: &mut Batch, record: Record<'_>, frame: Frame) {
        if record.thread.entry(&mut self.stacks).len() >= MAX_DEPTH {
            self.unwind(out, record.thread, MAX_DEPTH - 1, Outcome::Unknown);
        }
        self.stacks[record.thread.index()].push(frame);
        out.push(record);
    }

    #[inline(always)]
    fn close(&mut self, out: &mut Batch, record: Record<'_>, frame: Frame, outcome: Outcome, hint: u32) {
        let stack = record.thread.entry(&mut self.stacks);
        if hint == 0 && stack.last().is_some_and(|top| (top.site, top.span) == (frame.site, frame.span)) {
            stack.pop();
            out.push(record);
        } else {
            let above = remove_buried(stack, frame, hint as usize);
            if above.is_none() {
                out.push(Record::new(record.time, record.thread, frame.opening(Start::Unknown)));
            }
            out.push(Record { kind: frame.closing(outcome, above.unwrap_or(0)), ..record });
        }
    }

    /// Closes the thread's frames, from the top, until `depth` are left.
    pub fn unwind(&mut self, out: &mut Batch, thread: ThreadId, depth: usize, outcome: Outcome) {
        let stack = thread.entry(&mut self.stacks);
        for frame in stack.drain(depth.min(stack.len())..).rev() {
            out.push(Record::new(self.now, thread, frame.closing(outcome, 0)));
        }
    }

    /// The time of the last record.
    pub fn now(&self) -> Nanos {
        self.now
    }

    /// The thread's open frames, the outermost first.
    pub fn stack(&self, thread: ThreadId) -> &[Frame] {
        self.stacks.get(thread.index()).map_or(&[], Vec::as_slice)
    }

    /// The spans that have begun and not ended.
    pub fn spans(&self) -> &HashMap<SpanId, SiteId> {
        &self.spans
    }
}

/// Removes the frame that `wanted` closes, and says how many were above it.
#[cold]
fn remove_buried(stack: &mut Vec<Frame>, wanted: Frame, hint: usize) -> Option<u32> {
    let matches = |frame: &Frame| (frame.site, frame.span) == (wanted.site, wanted.span);
    let from_top = || stack.iter().rev().take(MAX_SEARCH);
    let above = if from_top().nth(hint).is_some_and(matches) { hint } else { from_top().position(matches)? };
    stack.remove(stack.len() - 1 - above);
    Some(above as u32)
}
