//! The future that records another as a span, from its first poll until it completes or is dropped.

use std::cell::Cell;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use aftertrace_core::trace::Outcome;
use pin_project_lite::pin_project;

use super::fields::{List, Report, report};
use crate::capture::{Active, Callsite, Span};
use crate::value::{MAX_WORDS, Values, Word};

/// How a span gets its site and arguments at the first poll.
pub trait Begin {
    /// Whether the future itself calls [`begin_inside`].
    const INSIDE: bool = false;

    /// Begins the span, just before the first poll.
    fn begin(&self) -> Option<Span>;
}

/// A site with no arguments.
impl Begin for &'static Callsite {
    #[inline]
    fn begin(&self) -> Option<Span> {
        Span::begin_resumed(self.active()?, &[])
    }
}

impl<B: Begin> Begin for Option<B> {
    #[inline]
    fn begin(&self) -> Option<Span> {
        self.as_ref()?.begin()
    }
}

/// The arguments of an async function are inside its future, which calls [`begin_inside`] before anything else.
pub struct Inside;

impl Begin for Inside {
    const INSIDE: bool = true;

    #[inline]
    fn begin(&self) -> Option<Span> {
        None
    }
}

thread_local! {
    /// Carries a span from inside a first poll out to the [`Traced`] that is making that poll.
    static BEGUN: Cell<Option<Span>> = const { Cell::new(None) };
}

/// Begins the span of the future that is being polled.
#[inline(never)]
pub fn begin_inside(site: Active, arguments: impl List) {
    BEGUN.set(arguments.encoded(|words| Span::begin_resumed(site, words)));
}

/// Arguments encoded when a plain function was called, since the future that it returns may not have them.
pub struct Saved<const WORDS: usize> {
    site: Option<&'static Callsite>,
    len: usize,
    words: [u64; WORDS],
}

impl<const WORDS: usize> Saved<WORDS> {
    /// For a site that is off.
    pub const NONE: Self = Saved { site: None, len: 0, words: [0; WORDS] };

    /// Encodes `arguments`.
    #[inline(never)]
    pub fn new<L: List>(site: &'static Callsite, arguments: L) -> Self {
        const { assert!(WORDS <= MAX_WORDS) };
        let mut room = [Word::uninit(); WORDS];
        let mut values = Values::new(&mut room, L::LEN, 0);
        arguments.push_to(&mut values, 0);
        let mut saved = Saved { site: Some(site), len: values.words().len(), words: [0; WORDS] };
        saved.words[..saved.len].copy_from_slice(values.words());
        saved
    }
}

impl<const WORDS: usize> Begin for Saved<WORDS> {
    #[inline]
    fn begin(&self) -> Option<Span> {
        Span::begin_resumed(self.site?.active()?, &self.words[..self.len])
    }
}

/// Traces `future`; `X` says what to record of its output.
#[inline(always)]
pub fn trace_future<X: Report<F::Output>, B: Begin, F: Future>(begin: B, future: F) -> Traced<F, B, X> {
    Traced { future, progress: Progress { span: None, polled: false }, begin, report: PhantomData }
}

pin_project! {
    /// A future that is recorded as a span.
    #[must_use = "futures do nothing unless polled"]
    pub struct Traced<F, B, X> {
        // Declared first, so that the spans inside it end before this one does.
        #[pin]
        future: F,
        progress: Progress,
        begin: B,
        report: PhantomData<fn() -> X>,
    }
}

impl<F: Future, B: Begin, X: Report<F::Output>> Future for Traced<F, B, X> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let first = !std::mem::replace(&mut this.progress.polled, true);
        let polling = Polling(&mut this.progress.span);
        if first {
            *polling.0 = this.begin.begin();
        } else if let Some(span) = polling.0 {
            span.resume();
        }
        let poll = {
            let _handover = (B::INSIDE && first).then(|| Handover { outer: BEGUN.take(), span: polling.0 });
            this.future.poll(context)
        };
        match (&poll, &mut *polling.0) {
            (_, None) => {}
            (Poll::Pending, Some(span)) => span.suspend(),
            (Poll::Ready(output), span) if X::applies(output) => {
                report::<_, X>(output, |words| end(span, Outcome::Returned, words));
            }
            (Poll::Ready(_), span) => end(span, Outcome::Returned, &[]),
        }
        std::mem::forget(polling);
        poll
    }
}

#[inline]
fn end(span: &mut Option<Span>, outcome: Outcome, values: &[u64]) {
    if let Some(span) = span.take() {
        span.end(outcome, values);
    }
}

struct Progress {
    span: Option<Span>,
    polled: bool,
}

impl Drop for Progress {
    #[inline]
    fn drop(&mut self) {
        end(&mut self.span, Outcome::Cancelled, &[]);
    }
}

/// Dropped only when a panic leaves a poll. The span ends there and then: an executor may catch the panic and drop
/// the future much later, or on another thread.
struct Polling<'a>(&'a mut Option<Span>);

impl Drop for Polling<'_> {
    #[inline]
    fn drop(&mut self) {
        end(self.0, Outcome::Unwound, &[]);
    }
}

/// Collects the span from [`BEGUN`] however the poll ends, and puts back that of an enclosing first poll.
struct Handover<'a> {
    outer: Option<Span>,
    span: &'a mut Option<Span>,
}

impl Drop for Handover<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.span = BEGUN.replace(self.outer.take());
    }
}
