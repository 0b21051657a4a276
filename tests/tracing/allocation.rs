//! The subscriber stays out of the allocator once it has warmed up.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tracing::{Span, field, info, info_span};

use crate::recording;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it only forwards to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[test]
fn the_subscriber_does_not_allocate_in_steady_state() {
    let request = |id: u64| {
        let _request = info_span!("request", id, status = field::Empty).entered();
        info_span!("step", text = "abc").in_scope(|| info!(?id, "step {id}"));
        Span::current().record("status", 200);
    };
    let allocations = |requests| {
        let before = ALLOCATIONS.get();
        (0..requests).for_each(request);
        ALLOCATIONS.get() - before
    };
    let subscriber = &crate::recorders()[0];
    let trace = recording::capture(|| {
        tracing::dispatcher::with_default(subscriber, || {
            assert!(allocations(1) > 0, "the first request registers its sites");
            assert_eq!(allocations(2000), 0);
        });
    });
    assert_eq!(trace.lines().len(), 2001 * 10);
}
