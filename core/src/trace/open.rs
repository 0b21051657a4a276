//! What is open at a point in a trace.

use super::fields_buf::FieldsBuf;
use super::ids::{Nanos, SiteId, SpanId, ThreadId};
use super::record::{Record, Start};
use super::tracker::{Step, Tracker};

/// Tracks which calls and spans are open, with their start times and values.
#[derive(Clone, Debug, Default)]
pub struct Open(Tracker<OpenFrame, OpenSpan>);

/// A call, or a resumed span, on a thread's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenFrame {
    /// The function, scope or span.
    pub site: SiteId,
    /// The span, if the frame is one.
    pub span: Option<SpanId>,
    /// When the frame was pushed.
    pub since: Nanos,
    /// How that is known.
    pub start: Start,
    /// A call's arguments. A span's are in its [`OpenSpan`].
    pub fields: FieldsBuf,
}

/// A span that has begun and not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenSpan {
    /// The function or span.
    pub site: SiteId,
    /// Its id.
    pub span: SpanId,
    /// The span that it is part of.
    pub parent: Option<SpanId>,
    /// The thread that it began on.
    pub thread: ThreadId,
    /// When it began.
    pub since: Nanos,
    /// How that is known.
    pub start: Start,
    /// Its values, with later updates.
    pub fields: FieldsBuf,
}

/// What a record closed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Closed {
    /// An exit or suspend closed this frame.
    Frame(OpenFrame),
    /// An end closed this span.
    Span(OpenSpan),
}

impl Open {
    /// A tracker with nothing open.
    pub fn new() -> Open {
        Open::default()
    }

    /// Applies the next record, and returns the frame or span that it closed.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) -> Option<Closed> {
        let Record { time: since, thread, fields, .. } = record;
        match self.0.track(record) {
            Step::Push { site, span, start } => {
                self.0.push(thread, OpenFrame { site, span, since, start, fields: fields.into() });
            }
            Step::Pop { data, .. } => return Some(Closed::Frame(data)),
            Step::Begin { site, span, parent, start } => {
                self.0.begin(span, OpenSpan { site, span, parent, thread, since, start, fields: fields.into() });
            }
            Step::Update { span, .. } => self.0.span_mut(span)?.fields.update(fields),
            Step::End { data, .. } => return Some(Closed::Span(data)),
            Step::Unmatched | Step::Lost | Step::Other => {}
        }
        None
    }

    /// The thread's open frames, the outermost first.
    pub fn stack(&self, thread: ThreadId) -> &[OpenFrame] {
        self.0.stack(thread)
    }

    /// Each thread that has open frames, with its stack.
    pub fn stacks(&self) -> impl Iterator<Item = (ThreadId, &[OpenFrame])> {
        self.0.stacks()
    }

    /// The innermost span on the thread's stack.
    pub fn current_span(&self, thread: ThreadId) -> Option<SpanId> {
        self.stack(thread).iter().rev().find_map(|frame| frame.span)
    }

    /// The span with this id, if it is open.
    pub fn span(&self, span: SpanId) -> Option<&OpenSpan> {
        self.0.span(span)
    }

    /// The open spans, the oldest first.
    pub fn spans(&self) -> Vec<&OpenSpan> {
        let mut spans: Vec<_> = self.0.spans().values().collect();
        spans.sort_unstable_by_key(|span| (span.since, span.span));
        spans
    }
}
