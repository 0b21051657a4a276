//! The lifecycle of a `tracing` span, and which spans each thread has entered.

use std::cell::RefCell;
use std::thread::panicking;

use aftertrace_core::trace::Outcome;
use tracing_core::span::{Attributes, Record};

use super::slots::{Contents, Handle, Vacant};
use super::{fields, sites};
use crate::capture::{Parent, SharedSpan, SpanIdentity};

/// How many free slots a thread caches, so that it rarely touches the shared free stack.
const SPARE_SLOTS: usize = 32;

thread_local! {
    static THREAD: RefCell<Thread> = const { RefCell::new(Thread { entered: Vec::new(), spare: Vec::new() }) };
}

struct Thread {
    /// The entered spans, outermost first.
    entered: Vec<Entered>,
    spare: Vec<Vacant>,
}

/// A span that this thread is in. As in `Registry`, entering the span again does not move it to the top.
struct Entered {
    handle: Handle,
    times: usize,
    /// The span's identity if its `resume` was recorded, and otherwise the default, which records nothing.
    resumed: SpanIdentity,
    panicking: bool,
}

/// Runs `work` on this thread's state. Returns `None` while the thread is ending, or if the state is already borrowed,
/// as it can be when a signal handler traces.
#[inline(always)]
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    THREAD
        .try_with(
            #[inline(always)]
            |thread| work(&mut *thread.try_borrow_mut().ok()?),
        )
        .ok()?
}

/// Records the begin of a span, if its site is recording.
#[inline]
pub(super) fn begin(attributes: &Attributes<'_>, parent: impl FnOnce() -> Parent) -> Option<SharedSpan> {
    let metadata = attributes.metadata();
    let site = sites::find(metadata)?;
    let begin = |values: &[u64]| SharedSpan::begin(site, parent(), values);
    Some(fields::encoded(metadata.fields().len(), |visitor| attributes.record(visitor), begin))
}

/// Allocates a handle, with one reference, for a span that has begun. The span takes over a reference to `parent`.
#[inline]
pub(super) fn open(attributes: &Attributes<'_>, span: SharedSpan, parent: Option<Handle>) -> Option<Handle> {
    let vacant = with_thread(|thread| thread.spare.pop()).or_else(Vacant::take)?;
    vacant.fill(Contents { metadata: attributes.metadata(), parent, span, began_panicking: panicking() })
}

/// The innermost span that this thread is in. Spans that have closed meanwhile are first removed from the stack.
#[inline(always)]
pub(super) fn current() -> Option<Handle> {
    with_thread(|thread| {
        let top = thread.entered.last()?.handle;
        if top.slot().is_some() { Some(top) } else { thread.abandon_closed() }
    })
}

/// The parent to record for a span or event: the current span if `contextual`, and otherwise the span `explicit`.
#[inline(always)]
pub(super) fn parent(contextual: bool, explicit: impl FnOnce() -> Option<Handle>) -> Parent {
    if contextual {
        // This ends any entered span that has closed on another thread, so that it is not taken for the parent.
        current();
        Parent::Contextual
    } else {
        Parent::Explicit(identity(explicit()))
    }
}

#[inline]
pub(super) fn enter(handle: Handle) {
    with_thread(|thread| {
        if let Some(entered) = thread.entered.iter_mut().find(|entered| entered.handle == handle) {
            entered.times += 1;
            return None;
        }
        if thread.entered.len() == thread.entered.capacity() {
            thread.abandon_closed();
        }
        let identity = handle.slot()?.identity();
        let resumed = if identity.resume() { identity } else { SpanIdentity::default() };
        thread.entered.push(Entered { handle, times: 1, resumed, panicking: panicking() });
        Some(())
    });
}

/// Does nothing if the span was entered on another thread. That thread leaves the span once the span has closed.
#[inline]
pub(super) fn exit(handle: Handle) {
    let top = with_thread(|thread| thread.entered.pop_if(|top| top.handle == handle && top.times == 1));
    match top {
        Some(top) => top.suspend(),
        None => exit_slow(handle),
    }
}

#[cold]
fn exit_slow(handle: Handle) {
    if let Some(left) = with_thread(|thread| thread.leave_out_of_order(handle)) {
        left.suspend();
    }
}

pub(super) fn update(handle: Handle, values: &Record<'_>) {
    let Some(contents) = handle.slot().and_then(|slot| slot.contents()) else { return };
    if contents.span.identity.is_recorded() {
        fields::encoded(values.len(), |visitor| values.record(visitor), |values| contents.span.update(values));
    }
}

pub(super) fn follows(span: Option<Handle>, cause: Option<Handle>) {
    identity(span).follows(identity(cause));
}

/// Drops a reference, and says whether that closed the span. Ancestors that only this span kept open close too.
#[inline]
pub(super) fn release(handle: Handle) -> bool {
    let closed = release_one(handle);
    if let Some(Some(parent)) = closed {
        release_ancestors(parent);
    }
    closed.is_some()
}

#[inline(never)]
fn release_ancestors(mut parent: Handle) {
    while let Some(Some(next)) = release_one(parent) {
        parent = next;
    }
}

/// Drops a reference. If the span closes, returns the parent that it kept open.
#[inline(always)]
fn release_one(handle: Handle) -> Option<Option<Handle>> {
    let (contents, vacant) = handle.release()?;
    let mut vacant = Some(vacant);
    let still_entered = with_thread(|thread| {
        if thread.spare.len() < SPARE_SLOTS {
            thread.spare.push(vacant.take()?);
        }
        thread.position_of(handle).map(|at| thread.remove(at).resumed.is_recorded())
    });
    if let Some(vacant) = vacant {
        vacant.give_back();
    }
    contents.span.end(outcome(contents.began_panicking), still_entered == Some(true));
    Some(contents.parent)
}

#[inline]
fn identity(handle: Option<Handle>) -> SpanIdentity {
    handle.and_then(Handle::slot).map_or_else(SpanIdentity::default, |slot| slot.identity())
}

/// A span that a destructor begins during unwinding does not count as unwound.
#[inline]
fn outcome(began_panicking: bool) -> Outcome {
    if panicking() && !began_panicking { Outcome::Unwound } else { Outcome::Returned }
}

impl Thread {
    #[inline]
    fn position_of(&self, handle: Handle) -> Option<usize> {
        self.entered.iter().rposition(|entered| entered.handle == handle)
    }

    #[cold]
    fn remove(&mut self, at: usize) -> Entered {
        self.entered.remove(at)
    }

    /// Leaves a span out of order, or one that was entered more than once. Returns its entry after the last exit.
    #[cold]
    fn leave_out_of_order(&mut self, handle: Handle) -> Option<Entered> {
        let at = self.position_of(handle)?;
        self.entered[at].times -= 1;
        (self.entered[at].times == 0).then(|| self.remove(at))
    }

    /// Takes the spans that have closed off the stack, and returns the innermost span that is left.
    #[cold]
    fn abandon_closed(&mut self) -> Option<Handle> {
        self.entered.extract_if(.., |entered| entered.handle.slot().is_none()).for_each(Entered::abandon);
        Some(self.entered.last()?.handle)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.abandon_closed();
        self.spare.drain(..).for_each(Vacant::give_back);
    }
}

impl Entered {
    #[inline(always)]
    fn suspend(self) {
        self.resumed.suspend(outcome(self.panicking));
    }

    /// Leaves a span that closed on another thread while this thread was in it, as when a task holds its guard across
    /// an await. A `suspend` alone would tell readers that the span is open, so a second `end` is recorded.
    #[cold]
    fn abandon(self) {
        SharedSpan { identity: self.resumed, mirror: None }.end(Outcome::Unknown, true);
    }
}
