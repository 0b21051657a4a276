//! What is open at a point in a trace.

use std::collections::HashMap;

use super::{FieldsBuf, Kind, Nanos, Record, SiteId, SpanId, Start, ThreadId};

/// Follows records, and knows which calls and spans are open, since when, and with what values.
#[derive(Clone, Debug, Default)]
pub struct Open {
    stacks: Vec<Vec<OpenFrame>>,
    spans: HashMap<SpanId, OpenSpan>,
}

/// A call, or a resumed span, on a thread's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenFrame {
    /// The function, scope or span.
    pub site: SiteId,
    /// The span, if the frame is one.
    pub span: Option<SpanId>,
    /// When it went on the stack.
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
    /// One with nothing open.
    pub fn new() -> Open {
        Open::default()
    }

    /// Takes the next record, and gives back what it closed.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) -> Option<Closed> {
        let Record { time: since, thread, kind, fields } = record;
        match kind {
            Kind::Enter { site, start } | Kind::Resume { site, start, .. } => {
                let frame = OpenFrame { site, span: kind.span(), since, start, fields: fields.into() };
                thread.entry(&mut self.stacks).push(frame);
            }
            Kind::Exit { above, .. } | Kind::Suspend { above, .. } => {
                let stack = thread.entry(&mut self.stacks);
                let at = stack.len().checked_sub(above as usize + 1)?;
                return if above == 0 { stack.pop() } else { Some(stack.remove(at)) }.map(Closed::Frame);
            }
            Kind::Begin { site, span, parent, start } => {
                self.spans.insert(span, OpenSpan { site, span, parent, thread, since, start, fields: fields.into() });
            }
            Kind::Update { span, .. } => self.spans.get_mut(&span)?.fields.update(fields),
            Kind::End { span, .. } => return self.spans.remove(&span).map(Closed::Span),
            _ => {}
        }
        None
    }

    /// The thread's open frames, the outermost first.
    pub fn stack(&self, thread: ThreadId) -> &[OpenFrame] {
        self.stacks.get(thread.index()).map_or(&[], Vec::as_slice)
    }

    /// Each thread that has open frames, with them.
    pub fn stacks(&self) -> impl Iterator<Item = (ThreadId, &[OpenFrame])> {
        (0..).map(ThreadId).zip(self.stacks.iter().map(Vec::as_slice)).filter(|(_, stack)| !stack.is_empty())
    }

    /// The innermost span on the thread's stack.
    pub fn current_span(&self, thread: ThreadId) -> Option<SpanId> {
        self.stack(thread).iter().rev().find_map(|frame| frame.span)
    }

    /// The span with this id, if it is open.
    pub fn span(&self, span: SpanId) -> Option<&OpenSpan> {
        self.spans.get(&span)
    }

    /// The open spans, the oldest first.
    pub fn spans(&self) -> Vec<&OpenSpan> {
        let mut spans: Vec<_> = self.spans.values().collect();
        spans.sort_unstable_by_key(|span| (span.since, span.span));
        spans
    }
}
