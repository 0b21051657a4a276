//! Recording allocates nothing, once a thread has made its first record.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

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

    aftertrace::flush().unwrap();
    let (mut reader, mut batch) = (aftertrace::formats::open(&path).unwrap(), aftertrace::trace::Batch::new());
    let mut events = 0;
    while reader.read(&mut batch).unwrap() {
        events += batch.iter().filter(|record| record.kind.name() == "event").count();
    }
    assert_eq!(events, 20_001);
    assert!(ALLOCATIONS.get() > before, "the allocator counts");
}
