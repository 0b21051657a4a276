//! The span of a future. It has one owner, and is on a thread's stack during each poll.

use aftertrace_core::trace::Outcome;
use aftertrace_core::wire::Ticks;

use super::callsite::Active;
use super::outlined::outlined;
use super::payload::Payload;
use super::redaction;
use super::span::{Parent, SharedSpan, Timing};
use super::wakes::Wakee;

/// A future's span, from before it begins until after its owner has ended it. It is changed in place, since it is too
/// large to be returned in registers.
#[derive(Debug)]
pub struct Span {
    span: SharedSpan,
    began: Ticks,
    slow_ns: u64,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// It has not begun, is not recorded, or has ended.
    Closed,
    Resumed,
    Suspended,
}

impl Span {
    /// A span that has not begun.
    pub const NONE: Span =
        Span { span: SharedSpan { id: 0, site: 0, entry: None }, began: Ticks(0), slow_ns: 0, state: State::Closed };

    /// Whether the span has begun, is recorded, and has not ended.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.state != State::Closed
    }

    /// The span as its waker knows it.
    #[inline(always)]
    pub(crate) fn wakee(&self) -> Wakee {
        Wakee { site: self.span.site, span: self.span.id }
    }

    /// Begins the span inside the thread's innermost one, and resumes it.
    #[inline(always)]
    pub fn begin(&mut self, site: Active) {
        self.slow_ns = site.slow_ns;
        let (span, site) = (self, site.id);
        outlined!(|span: &mut Span, site: u32| -> () { span.begin_any(site, (), &[]) });
    }

    /// As [`begin`](Self::begin), with encoded arguments.
    #[inline(never)]
    pub fn begin_with(&mut self, site: Active, values: &[u64]) {
        self.slow_ns = site.slow_ns;
        self.begin_any(site.id, values, values);
    }

    /// `values` and `words` are the same, for the fast path and for the slow path.
    #[inline(always)]
    fn begin_any(&mut self, site: u32, values: impl Payload, words: &[u64]) {
        match SharedSpan::try_begin(site, true, values) {
            Some(begun) => self.open(begun),
            None => self.begin_slowly(site, words),
        }
    }

    #[cold]
    #[inline(never)]
    fn begin_slowly(&mut self, site: u32, values: &[u64]) {
        if let Some(begun) = SharedSpan::begin(site, Parent::Contextual, true, values) {
            self.open(begun);
        }
    }

    #[inline(always)]
    fn open(&mut self, (span, began): (SharedSpan, Ticks)) {
        (self.span, self.began, self.state) = (span, began, State::Resumed);
    }

    /// Puts an open span on this thread's stack.
    #[inline(always)]
    pub fn resume(&mut self) {
        let span = self;
        outlined!(|span: &mut Span| -> () {
            match span.span.try_resume() {
                Some(()) => span.state = State::Resumed,
                None => span.resume_slowly(),
            }
        });
    }

    #[cold]
    #[inline(never)]
    fn resume_slowly(&mut self) {
        self.state = if self.span.resume() { State::Resumed } else { State::Suspended };
    }

    /// Takes the span off this thread's stack, if it is there.
    #[inline(always)]
    pub fn suspend(&mut self) {
        if self.state == State::Resumed {
            self.state = State::Suspended;
            let span = &self.span;
            outlined!(|span: &SharedSpan| -> () {
                span.try_suspend().unwrap_or_else(|| span.suspend(Outcome::Returned));
            });
        }
    }

    /// Ends an open span whose future has returned, with no results.
    #[inline(always)]
    pub fn finish(&mut self) {
        let span = self;
        outlined!(|span: &mut Span| -> () {
            if span.slow_ns == 0 && span.state == State::Resumed && span.span.try_end(true).is_some() {
                span.state = State::Closed;
            } else {
                span.end(Outcome::Returned, &[]);
            }
        });
    }

    /// Ends an open span whose future has returned, with encoded results.
    #[inline(always)]
    pub fn finish_with(&mut self, values: &[u64]) {
        if redaction::covers_results() {
            redaction::with_fields(self.span.site, values, |_, values| self.end(Outcome::Returned, values));
        } else {
            self.end(Outcome::Returned, values);
        }
    }

    /// Ends an open span, with results that need no redacting, and takes it off the stack if it is there.
    #[inline(never)]
    pub fn end(&mut self, outcome: Outcome, values: &[u64]) {
        let resumed = std::mem::replace(&mut self.state, State::Closed) == State::Resumed;
        self.span.end(outcome, values, resumed, Some(Timing { began: self.began, slow_ns: self.slow_ns }));
    }
}
