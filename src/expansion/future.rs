//! The wrapper that records a future as a span, from its first poll until it completes or is dropped.

use std::cell::Cell;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};

use aftertrace_core::trace::Outcome;
use pin_project_lite::pin_project;

use super::fields::{FieldList, Report, report};
use crate::capture::{Active, Callsite, Span, wakes};
use crate::value::{MAX_WORDS, Values, Word};
use crate::waker::{Loan, WakerSlot};

/// How a span gets its site and arguments at the first poll.
pub trait Begin {
    /// Begins the span, just before the first poll.
    fn begin(&self, span: &mut Span);

    /// The site, if the future will begin its span itself, in the first poll.
    #[inline(always)]
    fn prepare_inside(&self) -> Option<Active> {
        None
    }
}

/// A site with no arguments.
impl Begin for &'static Callsite {
    #[inline]
    fn begin(&self, span: &mut Span) {
        if let Some(site) = self.active() {
            span.begin(site);
        }
    }
}

impl<B: Begin> Begin for Option<B> {
    #[inline]
    fn begin(&self, span: &mut Span) {
        self.as_ref().inspect(|begin| begin.begin(span));
    }
}

/// The arguments of an async function are inside its future, which calls [`begin_inside`] before anything else.
pub struct BeginInside(pub &'static Callsite);

impl Begin for BeginInside {
    #[inline]
    fn begin(&self, _: &mut Span) {}

    #[inline(always)]
    fn prepare_inside(&self) -> Option<Active> {
        let site = self.0.active();
        SITE_INSIDE.set(site);
        site
    }
}

thread_local! {
    /// Carries a site from a [`Traced`] into the first poll that it is about to make.
    static SITE_INSIDE: Cell<Option<Active>> = const { Cell::new(None) };
    /// Carries a span from inside a first poll out to the [`Traced`] that is making that poll.
    static BEGUN: Cell<Span> = const { Cell::new(Span::NONE) };
}

/// The site of the future whose first poll has just started, if it is recording.
#[inline(always)]
pub fn site_inside() -> Option<Active> {
    SITE_INSIDE.get()
}

/// Begins the span of the future that is being polled.
#[inline(never)]
pub fn begin_inside(site: Active, arguments: impl FieldList) {
    let mut span = Span::NONE;
    arguments.encoded(|words| span.begin_with(site, words));
    BEGUN.set(span);
}

/// Arguments encoded when a plain function was called, since the future that it returns may not have them.
pub struct SavedArguments<const WORDS: usize> {
    site: Option<&'static Callsite>,
    len: usize,
    words: [u64; WORDS],
}

impl<const WORDS: usize> SavedArguments<WORDS> {
    /// Holds nothing, for a site that the filter has turned off.
    pub const NONE: Self = SavedArguments { site: None, len: 0, words: [0; WORDS] };

    /// Encodes `arguments`.
    #[inline(never)]
    pub fn new<L: FieldList>(site: &'static Callsite, arguments: L) -> Self {
        const { assert!(WORDS <= MAX_WORDS) };
        let mut buffer = [Word::uninit(); WORDS];
        let mut values = Values::new(&mut buffer, L::LEN, 0);
        arguments.push_to(&mut values, 0);
        let mut saved = SavedArguments { site: Some(site), len: values.words().len(), words: [0; WORDS] };
        saved.words[..saved.len].copy_from_slice(values.words());
        saved
    }
}

impl<const WORDS: usize> Begin for SavedArguments<WORDS> {
    #[inline]
    fn begin(&self, span: &mut Span) {
        if let Some(site) = self.site.and_then(Callsite::active) {
            span.begin_with(site, &self.words[..self.len]);
        }
    }
}

/// Traces `future`; `X` says what to record of its output.
#[inline(always)]
pub fn trace_future<X, B: Begin, F: Future>(begin: B, future: F) -> Traced<F, B, X> {
    Traced {
        waker: WakerSlot::new(),
        future,
        state: SpanState { span: Span::NONE, polled: false },
        begin,
        report: PhantomData,
    }
}

pin_project! {
    /// A future that is recorded as a span.
    #[must_use = "futures do nothing unless polled"]
    pub struct Traced<F, B, X> {
        // The inner future drops its wakers as it is dropped, which by then must not count as losing them.
        waker: WakerSlot,
        // The inner future is dropped before the state, so that its spans end before this span does.
        #[pin]
        future: F,
        state: SpanState,
        begin: B,
        report: PhantomData<fn() -> X>,
    }
}

impl<F: Future, B: Begin, X: Report<F::Output>> Future for Traced<F, B, X> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let first = !std::mem::replace(&mut this.state.polled, true);
        let unwind_guard = EndOnUnwind(&mut this.state.span);
        if first {
            this.begin.begin(unwind_guard.0);
        } else if unwind_guard.0.is_open() {
            unwind_guard.0.resume();
        }
        let inside = first.then(|| this.begin.prepare_inside()).flatten();
        let site = inside.map(Active::id).or_else(|| unwind_guard.0.is_open().then(|| unwind_guard.0.wakee().site));
        let is_lent = site.is_some_and(wakes::is_on);
        let loan = Loan::new(this.waker, context.waker());
        let poll = {
            let _collect = inside.map(|_| CollectBegunSpan { outer: BEGUN.replace(Span::NONE), span: unwind_guard.0 });
            loan.poll(is_lent, context, |context| this.future.poll(context))
        };
        if poll.is_ready() {
            loan.finish();
        }
        match (&poll, &mut *unwind_guard.0) {
            (Poll::Pending, span) => {
                if is_lent {
                    loan.suspend(span.wakee());
                }
                span.suspend();
            }
            (Poll::Ready(_), span) if !span.is_open() => {}
            (Poll::Ready(output), span) if X::applies(output) => {
                report::<_, X>(output, |words| span.finish_with(words));
            }
            (Poll::Ready(_), span) => span.finish(),
        }
        std::mem::forget(unwind_guard);
        poll
    }
}

#[inline]
fn end_if_open(span: &mut Span, outcome: Outcome) {
    if span.is_open() {
        span.end(outcome, &[]);
    }
}

struct SpanState {
    span: Span,
    polled: bool,
}

impl Drop for SpanState {
    #[inline]
    fn drop(&mut self) {
        end_if_open(&mut self.span, Outcome::Cancelled);
    }
}

/// Ends the span at once when a panic leaves a poll. An executor may catch the panic and drop the future much later, or
/// on another thread.
struct EndOnUnwind<'a>(&'a mut Span);

impl Drop for EndOnUnwind<'_> {
    #[inline]
    fn drop(&mut self) {
        end_if_open(self.0, Outcome::Unwound);
    }
}

/// Collects the span from [`BEGUN`] however the poll ends, and restores the span of an enclosing first poll.
struct CollectBegunSpan<'a> {
    outer: Span,
    span: &'a mut Span,
}

impl Drop for CollectBegunSpan<'_> {
    #[inline]
    fn drop(&mut self) {
        *self.span = BEGUN.replace(std::mem::replace(&mut self.outer, Span::NONE));
    }
}
