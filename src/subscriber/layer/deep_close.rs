//! Closes long chains of spans without overflowing the stack.
//!
//! When a span closes, `Registry` releases its parent recursively. A program that chains thousands of `debug` spans
//! runs well while they are disabled, and would overflow its stack once the recorder enables them. So every so often,
//! this module takes a reference of its own to a closing span's parent. That ends the recursion there, and a loop
//! releases the reference. The spans close in the same order as before.

use std::cell::{Cell, RefCell};

use tracing_core::span::Id;
use tracing_core::{Dispatch, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::placement::Stack;

/// How many spans may close in a row before the recursion is cut.
const MAX_RECURSION: u32 = 16;
/// A span with fewer ancestors is left alone. Cutting locks the span's extensions, which panics if a panic in another
/// layer has poisoned them, so it is done only where the stack is the greater risk.
const MIN_ANCESTORS: usize = 64;

thread_local! {
    static CLOSES_IN_A_ROW: Cell<u32> = const { Cell::new(0) };
    /// The references that the loop on this thread has yet to release, or `None` if no loop is running.
    static DEFERRED: RefCell<Option<Vec<(Dispatch, Id)>>> = const { RefCell::new(None) };
}

#[inline]
pub(super) fn on_new_span() {
    CLOSES_IN_A_ROW.set(0);
}

/// Counts a closing span, and says whether to cut the recursion at it.
#[inline]
pub(super) fn count_close() -> bool {
    let count = (CLOSES_IN_A_ROW.get() + 1) % MAX_RECURSION;
    CLOSES_IN_A_ROW.set(count);
    count == 0
}

/// `Registry` drops a span's extensions just after it has released the span's parent, so the reference is kept there.
#[cold]
pub(super) fn close_parent_in_loop<S>(id: &Id, context: &Context<'_, S>, stack: &Stack)
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let Some(span) = context.span(id).filter(|span| span.scope().nth(MIN_ANCESTORS).is_some()) else { return };
    if let Some((parent, dispatch)) = span.parent().zip(stack.dispatch()) {
        let parent = dispatch.clone_span(&parent.id());
        let _from_another_recorder_layer = span.extensions_mut().replace(ParentReference(Some((dispatch, parent))));
    }
}

struct ParentReference(Option<(Dispatch, Id)>);

impl Drop for ParentReference {
    fn drop(&mut self) {
        let mut next = self.0.take();
        let is_outermost = with_deferred(|deferred| match deferred {
            Some(deferred) => {
                deferred.extend(next.take());
                None
            }
            None => Some(deferred.replace(Vec::new())),
        });
        let _running = is_outermost.map(|_| RunningLoop);
        while let Some((dispatch, id)) = next {
            dispatch.try_close(id);
            next = with_deferred(|deferred| deferred.as_mut()?.pop());
        }
    }
}

/// Marks the loop as ended when dropped, also if another layer panics.
struct RunningLoop;

impl Drop for RunningLoop {
    fn drop(&mut self) {
        with_deferred(Option::take);
    }
}

/// Returns `None` while the thread is ending. References are then released at once.
fn with_deferred<R>(work: impl FnOnce(&mut Option<Vec<(Dispatch, Id)>>) -> Option<R>) -> Option<R> {
    DEFERRED.try_with(|deferred| work(&mut *deferred.try_borrow_mut().ok()?)).ok()?
}
