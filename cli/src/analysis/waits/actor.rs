//! What a thread was in at one moment.

use aftertrace_core::trace::conventions::Convention;
use aftertrace_core::trace::{Catalog, FieldsBuf, Nanos, Open, OpenFrame, OpenSpan, SiteId, SpanId, ThreadId};

/// How many frames of a stack, and how many ancestors of a span, are looked at.
const FARTHEST: usize = 32;

/// A thread, with the traced code that it was in.
#[derive(Clone, Debug)]
pub struct Actor {
    pub thread: ThreadId,
    /// The innermost of the program's own calls and spans.
    pub call: Option<TracedCall>,
    /// The innermost span, and then its ancestors.
    pub spans: Vec<SpanId>,
    /// The outermost span on the stack.
    pub task: Option<SpanId>,
}

#[derive(Clone, Debug)]
pub struct TracedCall {
    pub site: SiteId,
    pub fields: FieldsBuf,
    /// When its frame was pushed.
    pub since: Nanos,
}

impl Actor {
    pub fn on(catalog: &Catalog, open: &Open, thread: ThreadId) -> Actor {
        Actor::in_frames(catalog, open, thread, open.stack(thread))
    }

    /// As [`on`](Self::on), with only the outer part of the thread's stack.
    pub(super) fn in_frames(catalog: &Catalog, open: &Open, thread: ThreadId, stack: &[OpenFrame]) -> Actor {
        let frames = || stack.iter().rev().take(FARTHEST);
        let is_own = |frame: &&OpenFrame| Convention::of(catalog.site(frame.site)).is_none();
        let call = frames().find(is_own).map(|frame| {
            let fields = frame.span.and_then(|span| open.span(span)).map_or(&frame.fields, |span| &span.fields);
            TracedCall { site: frame.site, fields: fields.clone(), since: frame.since }
        });
        let spans: Vec<_> = frames().filter_map(|frame| frame.span).collect();
        Actor { thread, call, task: spans.last().copied(), spans }.with_ancestors(open)
    }

    /// A span that is on no stack.
    pub fn of_span(thread: ThreadId, span: &OpenSpan) -> Actor {
        let call = Some(TracedCall { site: span.site, fields: span.fields.clone(), since: span.since });
        Actor { thread, call, spans: vec![span.span], task: Some(span.span) }
    }

    pub(super) fn with_ancestors(mut self, open: &Open) -> Actor {
        self.spans.extend(std::iter::successors(self.task, |&span| open.span(span)?.parent).skip(1).take(FARTHEST));
        self
    }
}
