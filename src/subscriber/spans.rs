//! The lifecycle of a `tracing` span. Each step tries a fast path that makes no call, and else starts again slowly.

use aftertrace_core::wire::Ticks;
use tracing_core::span::{Attributes, Record};

use super::slots::{Contents, Handle, Vacant};
use super::thread_spans::{self, Entered, SPARE_SLOTS, Thread, outcome};
use super::{fields, sites};
use crate::capture::{Active, Parent, SharedSpan, Timing, is_unwinding, outlined};

/// Records the begin of a span, if its site is recording.
#[inline(always)]
pub(super) fn begin(attributes: &Attributes<'_>, parent: impl FnOnce() -> Parent) -> Option<(SharedSpan, Ticks)> {
    let metadata = attributes.metadata();
    let site = sites::try_find(metadata).or_else(|| sites::find(metadata).map(Active::id))?;
    let begun = fields::encoded(
        metadata.fields().len(),
        |visitor| attributes.record(visitor),
        #[inline(always)]
        |values| {
            let parent = parent();
            let fast = if let Parent::Contextual = parent { SharedSpan::try_begin(site, false, values) } else { None };
            match fast {
                Some(begun) => begun,
                None => SharedSpan::begin(site, parent, false, values).unwrap_or_default(),
            }
        },
    );
    Some(begun)
}

/// Allocates a handle, with one reference, for a span that has begun. The span takes over a reference to `parent`.
#[inline(always)]
pub(super) fn open(
    attributes: &Attributes<'_>,
    (span, began): (SharedSpan, Ticks),
    parent: Option<Handle>,
) -> Option<Handle> {
    let vacant = thread_spans::try_with(|thread| thread.spare.pop()).or_else(Vacant::take)?;
    vacant.fill(Contents { metadata: attributes.metadata(), parent, span, began, began_panicking: is_unwinding() })
}

/// The innermost span that this thread is in. Spans that have closed meanwhile are first removed from the stack.
#[inline(always)]
pub(super) fn current() -> Option<Handle> {
    #[cold]
    #[inline(never)]
    fn abandon_closed() -> Option<Handle> {
        thread_spans::try_with(Thread::abandon_closed)
    }
    let top = thread_spans::innermost()?;
    if top.slot().is_some() { Some(top) } else { abandon_closed() }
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

#[inline(always)]
pub(super) fn enter(handle: Handle) {
    outlined!(|handle: Handle| -> () { try_enter(handle).unwrap_or_else(|| enter_slowly(handle)) });
}

#[inline(always)]
fn try_enter(handle: Handle) -> Option<()> {
    let slot = handle.slot().filter(|_| !is_unwinding())?;
    thread_spans::try_with(
        #[inline(always)]
        |thread| {
            if thread.entered.len() == thread.entered.capacity() || thread.position_of(handle).is_some() {
                return None;
            }
            let span = slot.identity();
            thread.entered.push(Entered::new(handle, span, false));
            span.try_resume().or_else(|| thread.entered.pop().and(None))
        },
    )
}

#[cold]
#[inline(never)]
fn enter_slowly(handle: Handle) {
    thread_spans::with(|thread| {
        if let Some(at) = thread.position_of(handle) {
            thread.entered[at].unusual = thread.entered[at].unusual.saturating_add(Entered::AGAIN);
            return None;
        }
        if thread.entered.len() == thread.entered.capacity() {
            thread.abandon_closed();
        }
        let span = handle.slot()?.identity();
        let resumed = if span.resume() { span } else { SharedSpan::default() };
        thread.entered.push(Entered::new(handle, resumed, is_unwinding()));
        Some(())
    });
}

/// Does nothing if the span was entered on another thread. That thread leaves the span once the span has closed.
#[inline(always)]
pub(super) fn exit(handle: Handle) {
    outlined!(|handle: Handle| -> () { try_exit(handle).unwrap_or_else(|| exit_slowly(handle)) });
}

#[inline(always)]
fn try_exit(handle: Handle) -> Option<()> {
    if is_unwinding() {
        return None;
    }
    thread_spans::try_with(
        #[inline(always)]
        |thread| {
            let rest = thread.entered.len().checked_sub(1)?;
            let top = thread.entered.get(rest).filter(|top| top.handle == handle && top.unusual == 0)?;
            top.span().try_suspend().map(|()| thread.entered.truncate(rest))
        },
    )
}

#[cold]
#[inline(never)]
fn exit_slowly(handle: Handle) {
    if let Some(left) = thread_spans::try_with(|thread| thread.leave(handle)) {
        left.suspend();
    }
}

pub(super) fn update(handle: Handle, values: &Record<'_>) {
    let Some(span) = handle.slot().map(|slot| slot.span()).filter(|span| span.is_recorded()) else { return };
    fields::encoded(values.len(), |visitor| values.record(visitor), |values| span.update(values));
}

pub(super) fn follows(span: Option<Handle>, cause: Option<Handle>) {
    identity(span).follows(identity(cause));
}

/// Drops a reference, and says whether that closed the span. Ancestors that only this span kept open close too.
#[inline(always)]
pub(super) fn release(handle: Handle) -> bool {
    outlined!(|handle: Handle| -> bool {
        match try_close(handle) {
            Some(None) => true,
            Some(Some(parent)) => release_ancestors(parent),
            None => release_slowly(handle),
        }
    })
}

/// Closes a span that has one reference and is not entered, and returns the parent that it kept open.
#[inline(always)]
fn try_close(handle: Handle) -> Option<Option<Handle>> {
    let slot = handle.sole_slot().filter(|_| !is_unwinding())?;
    thread_spans::try_with(
        #[inline(always)]
        |thread| {
            if thread.position_of(handle).is_some() || thread.spare.len() == thread.spare.capacity() {
                return None;
            }
            thread.spare.push(handle.vacant(slot));
            slot.identity().try_end(false).or_else(|| thread.spare.pop().and(None))?;
            handle.vacate(slot);
            Some(slot.parent())
        },
    )
}

#[inline(never)]
fn release_slowly(handle: Handle) -> bool {
    release_one(handle).is_some_and(|parent| parent.is_none_or(release_ancestors))
}

/// It says `true`, for its caller to return.
#[inline(never)]
fn release_ancestors(mut parent: Handle) -> bool {
    while let Some(Some(next)) = release_one(parent) {
        parent = next;
    }
    true
}

/// Drops a reference. If the span closes, returns the parent that it kept open.
#[inline(always)]
fn release_one(handle: Handle) -> Option<Option<Handle>> {
    handle.release().map(|(contents, vacant)| close(handle, contents, vacant))
}

#[inline(never)]
fn close(handle: Handle, contents: Contents, vacant: Vacant) -> Option<Handle> {
    let mut vacant = Some(vacant);
    let still_entered = thread_spans::with(|thread| {
        if thread.spare.len() < SPARE_SLOTS {
            thread.spare.push(vacant.take()?);
        }
        thread.position_of(handle).map(|at| thread.entered.remove(at).span().is_recorded())
    });
    if let Some(vacant) = vacant {
        vacant.give_back();
    }
    contents.span.end(
        outcome(contents.began_panicking),
        &[],
        still_entered == Some(true),
        Some(Timing { began: contents.began, slow_ns: 0 }),
    );
    contents.parent
}

#[inline]
fn identity(handle: Option<Handle>) -> SharedSpan {
    handle.and_then(Handle::slot).map_or_else(SharedSpan::default, |slot| slot.identity())
}
