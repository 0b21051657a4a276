//! The calls and spans that are open at a point in a trace, with data of the caller's choice.

use std::collections::HashMap;

use super::ids::{SiteId, SpanId, ThreadId};
use super::record::{Kind, Outcome, Record, Start};

/// Each thread's stack of frames, and the open spans. It stores one `F` for each frame, one `S` for each span, and
/// nothing else. A frame is a call, or a span while it runs on a thread.
///
/// [`track`](Self::track) removes what a record closes. For a record that opens something, the caller works out the
/// data, reading the tracker if it needs to, and then stores it with [`push`](Self::push) or [`begin`](Self::begin).
///
/// ```
/// use aftertrace_core::trace::{Batch, Nanos, Step, Tracker};
///
/// fn longest(batch: &Batch) -> Nanos {
///     let (mut open, mut longest) = (Tracker::<Nanos, Nanos>::default(), Nanos(0));
///     for record in batch.iter() {
///         match open.track(record) {
///             Step::Push { .. } => open.push(record.thread, record.time),
///             Step::Begin { span, .. } => open.begin(span, record.time),
///             Step::Pop { data, .. } | Step::End { data, .. } => longest = longest.max(record.time.since(data)),
///             Step::Update { .. } | Step::Unmatched | Step::Lost | Step::Other => {}
///         }
///     }
///     longest
/// }
/// assert_eq!(longest(&Batch::new()), Nanos(0));
/// ```
#[derive(Clone, Debug)]
pub struct Tracker<F = (), S = ()> {
    stacks: Vec<Vec<F>>,
    spans: HashMap<SpanId, S>,
}

/// What a record means for the open frames and spans. The fields are those of the record's [`Kind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "the caller must store each frame and span that opens"]
#[allow(missing_docs)]
pub enum Step<F, S> {
    /// A call enters, or `span` resumes. The caller must [`push`](Tracker::push) the frame.
    Push { site: SiteId, span: Option<SpanId>, start: Start },
    /// A call exited, or `span` was suspended. Its frame, `data`, was removed from under `above` other frames.
    Pop { data: F, site: SiteId, span: Option<SpanId>, outcome: Outcome, above: u32 },
    /// A span begins. The caller must [`begin`](Tracker::begin) it.
    Begin { site: SiteId, span: SpanId, parent: Option<SpanId>, start: Start },
    /// A span gets more values.
    Update { site: SiteId, span: SpanId },
    /// A span ended, and its `data` was removed.
    End { data: S, site: SiteId, span: SpanId, outcome: Outcome },
    /// The record closes a frame or span that is not open. No [`Reader`](super::Reader) gives such a record.
    Unmatched,
    /// Records of the thread are missing here, so nobody knows what ran since its previous record.
    Lost,
    /// The record has no effect on frames and spans.
    Other,
}

impl<F, S> Default for Tracker<F, S> {
    fn default() -> Self {
        Tracker { stacks: Vec::new(), spans: HashMap::new() }
    }
}

impl<F, S> Tracker<F, S> {
    /// Removes the frame or span that `record` closes, and says what the record means.
    #[inline(always)]
    pub fn track(&mut self, record: Record<'_>) -> Step<F, S> {
        match record.kind {
            Kind::Enter { site, start } => Step::Push { site, span: None, start },
            Kind::Resume { site, span, start } => Step::Push { site, span: Some(span), start },
            Kind::Exit { site, outcome, above } | Kind::Suspend { site, outcome, above, .. } => {
                let Some(data) = self.pop(record.thread, above) else { return Step::Unmatched };
                Step::Pop { data, site, span: record.kind.span(), outcome, above }
            }
            Kind::Begin { site, span, parent, start } => Step::Begin { site, span, parent, start },
            Kind::Update { site, span } => Step::Update { site, span },
            Kind::End { site, span, outcome } => {
                self.end(span).map_or(Step::Unmatched, |data| Step::End { data, site, span, outcome })
            }
            Kind::Lost { .. } => Step::Lost,
            Kind::Follows { .. }
            | Kind::Wake { .. }
            | Kind::Event { .. }
            | Kind::Read(_)
            | Kind::Write(_)
            | Kind::Annotate(_)
            | Kind::Release { .. }
            | Kind::Cpu { .. } => Step::Other,
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    /// Puts a frame on top of the thread's stack.
    #[inline(always)]
    pub fn push(&mut self, thread: ThreadId, frame: F) {
        thread.entry(&mut self.stacks).push(frame);
    }

    /// Removes the frame that has `above` other frames on top of it.
    #[inline(always)]
    pub fn pop(&mut self, thread: ThreadId, above: u32) -> Option<F> {
        let stack = self.stacks.get_mut(thread.index())?;
        if above == 0 {
            return stack.pop();
        }
        Some(stack.remove(stack.len().checked_sub(above as usize)?.checked_sub(1)?))
    }

    /// Stores an open span, in place of any that has the same id.
    pub fn begin(&mut self, span: SpanId, data: S) {
        self.spans.insert(span, data);
    }

    /// As [`begin`](Self::begin), and returns the data that the span had if it was open already.
    pub fn replace(&mut self, span: SpanId, data: S) -> Option<S> {
        self.spans.insert(span, data)
    }

    /// Removes an open span. Its frames stay on their stacks.
    pub fn end(&mut self, span: SpanId) -> Option<S> {
        if self.spans.is_empty() { None } else { self.spans.remove(&span) }
    }

    /// The thread's frames, the outermost first.
    #[inline(always)]
    pub fn stack(&self, thread: ThreadId) -> &[F] {
        self.stacks.get(thread.index()).map_or(&[], Vec::as_slice)
    }

    /// As [`stack`](Self::stack), for changing the frames.
    #[inline(always)]
    pub fn stack_mut(&mut self, thread: ThreadId) -> &mut [F] {
        self.stacks.get_mut(thread.index()).map_or(&mut [], Vec::as_mut_slice)
    }

    /// Each thread that has frames, with its stack.
    pub fn stacks(&self) -> impl Iterator<Item = (ThreadId, &[F])> {
        (0..).map(ThreadId).zip(self.stacks.iter().map(Vec::as_slice)).filter(|(_, stack)| !stack.is_empty())
    }

    /// The span with this id, if it is open.
    pub fn span(&self, span: SpanId) -> Option<&S> {
        self.spans.get(&span)
    }

    /// As [`span`](Self::span), for changing its data.
    pub fn span_mut(&mut self, span: SpanId) -> Option<&mut S> {
        self.spans.get_mut(&span)
    }

    /// The open spans.
    pub fn spans(&self) -> &HashMap<SpanId, S> {
        &self.spans
    }

    /// Removes all frames, in the order that closes them: thread by thread, the innermost first.
    pub fn take_frames(&mut self) -> impl Iterator<Item = (ThreadId, F)> + use<F, S> {
        let stacks = (0..).map(ThreadId).zip(std::mem::take(&mut self.stacks));
        stacks.flat_map(|(thread, stack)| stack.into_iter().rev().map(move |frame| (thread, frame)))
    }

    /// Removes all open spans, in no particular order.
    pub fn take_spans(&mut self) -> Vec<(SpanId, S)> {
        self.spans.drain().collect()
    }
}
