//! The life of a `tracing` span, and which spans each thread has entered.

use std::cell::RefCell;
use std::thread::panicking;

use tracing_core::span::{Attributes, Record};

use super::slots::{Contents, Handle, Vacant};
use super::{fields, sites};
use crate::record::{Identity, Parent, SharedSpan};
use crate::trace::Outcome;

/// How many free slots a thread keeps, which spare it the shared stack.
const SPARE_SLOTS: usize = 32;

thread_local! {
    static THREAD: RefCell<Thread> = const { RefCell::new(Thread { entered: Vec::new(), spare: Vec::new() }) };
}

struct Thread {
    /// The outermost first.
    entered: Vec<Entered>,
    spare: Vec<Vacant>,
}

/// A span that this thread is in. As in `Registry`, entering it again does not move it to the top.
struct Entered {
    handle: Handle,
    times: usize,
    /// The span, if its resume was recorded.
    resumed: Option<Identity>,
    panicking: bool,
}

/// Gives `None` while the thread is ending, or if it is already in here, as a signal handler may find it.
#[inline(always)]
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    THREAD.try_with(|thread| work(&mut *thread.try_borrow_mut().ok()?)).ok()?
}

/// Records the begin of a span, if its site is recording.
#[inline]
pub(super) fn begin(attributes: &Attributes<'_>, parent: impl FnOnce() -> Parent) -> Option<SharedSpan> {
    let metadata = attributes.metadata();
    let site = sites::find(metadata)?;
    let begin = |values: &[u64]| SharedSpan::begin(site, parent(), values);
    Some(fields::encoded(metadata.fields().len(), |visitor| attributes.record(visitor), begin))
}

/// Gives a span that has begun a handle, with one reference. It takes over a reference to `parent`.
#[inline]
pub(super) fn open(attributes: &Attributes<'_>, span: SharedSpan, parent: Option<Handle>) -> Option<Handle> {
    let vacant = with_thread(|thread| thread.spare.pop()).or_else(Vacant::take)?;
    vacant.fill(Contents { metadata: attributes.metadata(), parent, span, began_panicking: panicking() })
}

/// The innermost span that this thread is in. Asking also takes those above it that have closed off the thread's stack.
#[inline]
pub(super) fn current() -> Option<Handle> {
    with_thread(|thread| {
        loop {
            let handle = thread.entered.last()?.handle;
            if handle.slot().is_some() {
                return Some(handle);
            }
            thread.entered.pop()?.abandon();
        }
    })
}

/// The parent in the recording of what has `contextual` as its kind of parent, or else names `explicit`.
#[inline]
pub(super) fn parent(contextual: bool, explicit: impl FnOnce() -> Option<Handle>) -> Parent {
    if contextual {
        current();
        Parent::Contextual
    } else {
        Parent::Explicit(identity(explicit()))
    }
}

#[inline]
pub(super) fn enter(handle: Handle) {
    with_thread(|thread| {
        if let Some(at) = thread.place_of(handle) {
            thread.entered[at].times += 1;
            return Some(());
        }
        if thread.entered.len() == thread.entered.capacity() {
            thread.abandon_closed();
        }
        let identity = handle.slot()?.identity();
        let resumed = identity.resume().then_some(identity);
        thread.entered.push(Entered { handle, times: 1, resumed, panicking: panicking() });
        Some(())
    });
}

/// Does nothing if the span was entered on another thread, which finds out once it has closed.
#[inline]
pub(super) fn exit(handle: Handle) {
    with_thread(|thread| {
        let at = thread.place_of(handle)?;
        thread.entered[at].times -= 1;
        if thread.entered[at].times == 0 {
            let left = thread.remove(at)?;
            left.resumed?.suspend(outcome(left.panicking));
        }
        Some(())
    });
}

pub(super) fn update(handle: Handle, values: &Record<'_>) {
    let Some(contents) = handle.slot().and_then(|slot| slot.contents()) else { return };
    if contents.span.identity.site != 0 {
        fields::encoded(values.len(), |visitor| values.record(visitor), |values| contents.span.update(values));
    }
}

pub(super) fn follows(span: Option<Handle>, cause: Option<Handle>) {
    identity(span).follows(identity(cause));
}

/// Takes a reference away, and says whether that closed the span. Ancestors that only it kept open close too.
#[inline]
pub(super) fn release(handle: Handle) -> bool {
    let (mut next, mut closed) = (Some(handle), false);
    while let Some((handle, (contents, vacant))) = next.and_then(|handle| Some((handle, handle.release()?))) {
        let mut vacant = Some(vacant);
        let forgotten = with_thread(|thread| {
            if thread.spare.len() < SPARE_SLOTS {
                thread.spare.push(vacant.take()?);
            }
            thread.remove(thread.place_of(handle)?)?.resumed
        });
        vacant.map(Vacant::give_back);
        contents.span.end(outcome(contents.began_panicking), forgotten.is_some());
        (next, closed) = (contents.parent, true);
    }
    closed
}

#[inline]
fn identity(handle: Option<Handle>) -> Identity {
    handle.and_then(Handle::slot).map_or_else(Identity::default, |slot| slot.identity())
}

/// What a destructor starts while a panic unwinds is not itself unwound.
#[inline]
fn outcome(began_panicking: bool) -> Outcome {
    if panicking() && !began_panicking { Outcome::Unwound } else { Outcome::Returned }
}

impl Thread {
    #[inline]
    fn place_of(&self, handle: Handle) -> Option<usize> {
        self.entered.iter().rposition(|entered| entered.handle == handle)
    }

    #[inline]
    fn remove(&mut self, at: usize) -> Option<Entered> {
        if at + 1 == self.entered.len() { self.entered.pop() } else { Some(self.entered.remove(at)) }
    }

    /// Keeps the stack from growing with spans that have closed under one that is still open.
    #[cold]
    fn abandon_closed(&mut self) {
        self.entered.extract_if(.., |entered| entered.handle.slot().is_none()).for_each(Entered::abandon);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.abandon_closed();
        self.spare.drain(..).for_each(Vacant::give_back);
    }
}

impl Entered {
    /// For a span that closed elsewhere while this thread was in it, as when a task holds its guard across an await.
    /// A suspend alone would tell readers that the span is open, so it ends once more.
    #[cold]
    fn abandon(self) {
        self.resumed.inspect(|&identity| SharedSpan { identity, mirror: None }.end(Outcome::Unknown, true));
    }
}
