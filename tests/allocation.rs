//! Recording allocates nothing, once a thread has made its first record.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use aftertrace::{event, scope, traced};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[traced(args(id, name, ?range), ret)]
fn handle(id: u64, name: &str, range: std::ops::Range<u64>) -> u64 {
    let _scope = scope!("inner", items = [id, 2, 3]);
    event!("handled", id, %name);
    id + range.end + name.len() as u64
}

/// The task keeps calling a traced function that waits once.
fn allocations_of_a_steady_task() -> u64 {
    #[traced]
    async fn receive(channel: &Cell<Option<Waker>>) {
        let mut has_waited = false;
        let wait_once = poll_fn(|context| {
            channel.set(Some(context.waker().clone()));
            if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
        });
        wait_once.await;
    }

    let channel = Cell::new(None);
    let mut task = pin!(aftertrace::task("consumer", async {
        loop {
            receive(&channel).await;
        }
    }));
    let mut poll = |count| {
        for _ in 0..count {
            let _pending: Poll<()> = task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            channel.take().unwrap().wake();
        }
        ALLOCATIONS.get()
    };
    let warm = poll(10);
    poll(5000) - warm
}

#[test]
fn recording_does_not_allocate_even_at_new_sites_and_chunks() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.aftertrace");
    aftertrace::Builder::new()
        .memory(256 << 10)
        .output(&path)
        .when_full(aftertrace::WhenFull::Wait)
        .try_init()
        .unwrap();
    event!("the thread joins");
    let before = ALLOCATIONS.get();
    (0..20_000).for_each(|id| _ = handle(id, "name", 0..id));
    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(allocations_of_a_steady_task(), 0);

    aftertrace::flush().unwrap();
    let (mut reader, mut batch) = (aftertrace::formats::open(&path).unwrap(), aftertrace::trace::Batch::new());
    let mut events = 0;
    while reader.read(&mut batch).unwrap() {
        events += batch.iter().filter(|record| record.kind.name() == "event").count();
    }
    assert_eq!(events, 20_001);
    assert!(ALLOCATIONS.get() > before, "the allocator counts");
}
