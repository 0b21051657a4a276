//! Which of `tracing`'s spans a thread has entered, and the free slots that it keeps.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use aftertrace_core::trace::Outcome;

use super::slots::{Handle, Vacant};
use crate::capture::{SharedSpan, is_unwinding};
use crate::sys::thread;

/// How many free slots a thread caches, so that it rarely touches the shared free stack.
pub(super) const SPARE_SLOTS: usize = 32;

thread_local! {
    // It has no destructor, so the fast paths need not ask whether that has run. They never allocate.
    static THREAD: ManuallyDrop<RefCell<Thread>> = const { ManuallyDrop::new(RefCell::new(Thread::new())) };
    static AT_END: AtEnd = const { AtEnd };
}

pub(super) struct Thread {
    /// The entered spans, outermost first.
    pub(super) entered: Vec<Entered>,
    pub(super) spare: Vec<Vacant>,
}

/// A span that this thread is in. As in `Registry`, entering the span again does not move it to the top.
#[derive(Clone, Copy)]
pub(super) struct Entered {
    pub(super) handle: Handle,
    /// With `site`, the span if its `resume` was recorded. Otherwise both are 0, which records nothing.
    pub(super) id: u64,
    pub(super) site: u32,
    /// How many more times than once it has been entered, doubled; plus 1 if the thread was panicking at first.
    pub(super) unusual: u32,
}

/// Runs a fast path, which must not allocate, on this thread's state. Gives `None` if the state is already borrowed,
/// as it can be when a signal handler traces.
#[inline(always)]
pub(super) fn try_with<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    thread::with_inlined(
        &THREAD,
        #[inline(always)]
        |thread| work(&mut *thread.try_borrow_mut().ok()?),
    )
}

/// The span that this thread entered last, which may have closed since.
#[inline(always)]
pub(super) fn innermost() -> Option<Handle> {
    try_with(|thread| Some(thread.entered.last()?.handle))
}

/// As [`try_with`], for work that may allocate. It also gives `None` while the thread is ending.
#[inline]
pub(super) fn with<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    AT_END.try_with(|_| try_with(work)).ok()?
}

/// A span that a destructor begins during unwinding does not count as unwound.
#[inline]
pub(super) fn outcome(began_panicking: bool) -> Outcome {
    if is_unwinding() && !began_panicking { Outcome::Unwound } else { Outcome::Returned }
}

impl Thread {
    const fn new() -> Thread {
        Thread { entered: Vec::new(), spare: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn position_of(&self, handle: Handle) -> Option<usize> {
        self.entered.iter().rposition(|entered| entered.handle == handle)
    }

    /// Leaves a span once, in any order. Returns its entry after the last exit.
    pub(super) fn leave(&mut self, handle: Handle) -> Option<Entered> {
        let at = self.position_of(handle)?;
        match self.entered[at].unusual.checked_sub(Entered::AGAIN) {
            Some(fewer) => self.entered[at].unusual = fewer,
            None => return Some(self.entered.remove(at)),
        }
        None
    }

    /// Takes the spans that have closed off the stack, and returns the innermost span that is left.
    #[cold]
    pub(super) fn abandon_closed(&mut self) -> Option<Handle> {
        self.entered.extract_if(.., |entered| entered.handle.slot().is_none()).for_each(Entered::abandon);
        Some(self.entered.last()?.handle)
    }
}

impl Entered {
    pub(super) const AGAIN: u32 = 2;

    #[inline(always)]
    pub(super) fn new(handle: Handle, resumed: SharedSpan, is_panicking: bool) -> Entered {
        Entered { handle, id: resumed.id, site: resumed.site, unusual: is_panicking.into() }
    }

    #[inline(always)]
    pub(super) fn span(self) -> SharedSpan {
        SharedSpan { id: self.id, site: self.site, entry: None }
    }

    pub(super) fn suspend(self) {
        self.span().suspend(outcome(self.unusual % Self::AGAIN == 1));
    }

    /// Leaves a span that closed on another thread while this thread was in it, as when a task holds its guard across
    /// an await. A `suspend` alone would tell readers that the span is open, so a second `end` is recorded.
    #[cold]
    fn abandon(self) {
        self.span().end(Outcome::Unknown, &[], true, None);
    }
}

/// Empties the thread's state as the thread ends. With no capacity left, the fast paths then add nothing to it.
struct AtEnd;

impl Drop for AtEnd {
    fn drop(&mut self) {
        if let Some(mut thread) = try_with(|thread| Some(std::mem::replace(thread, Thread::new()))) {
            thread.abandon_closed();
            thread.spare.into_iter().for_each(Vacant::give_back);
        }
    }
}
