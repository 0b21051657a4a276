//! The recording allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashSet};
use std::hint::black_box;
use std::sync::Barrier;

use aftertrace::memory::Alloc;
use aftertrace::trace::{Kind, Open, Origin};
use aftertrace::traced;
use aftertrace_core::trace::observations::Metric;

use crate::subjects::{Named, Sandbox, named};
use crate::{losses, regions, streamed};

pub const SUBJECTS: &[Named] = named![allocates, contends, keeps_a_block];
pub const TESTS: &[Named] = named![
    blocks_are_under_the_call_that_made_them,
    contention_and_ending_threads_lose_nothing,
    it_works_with_recording_off_and_with_tiny_rings,
    the_vitals_have_the_live_bytes,
];

/// An allocator that cannot grow a block.
struct Rigid;

// SAFETY: it is the system's, but for refusing to reallocate, which any allocator may.
unsafe impl GlobalAlloc for Rigid {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, _: *mut u8, _: Layout, _: usize) -> *mut u8 {
        std::ptr::null_mut()
    }
}

#[traced]
fn grow() {
    let mut bytes = black_box(Vec::<u8>::with_capacity(100));
    bytes.reserve_exact(5_000);
    // The first annotation of a type allocates its description, which is not the program's doing.
    drop(aftertrace::memory::annotate(&(1u8, 2u32)));
    drop(black_box((bytes, vec![0u64; 3])));
    let (rigid, layout) = (Alloc(Rigid), Layout::new::<[u8; 7]>());
    // SAFETY: the block is of this allocator and layout, and is still there after the failed reallocation.
    unsafe {
        let block = rigid.alloc(layout);
        assert!(rigid.realloc(block, layout, 70).is_null());
        rigid.dealloc(block, layout);
    }
}

fn allocates() {
    aftertrace::init();
    grow();
}

fn blocks_are_under_the_call_that_made_them() {
    let trace = streamed("allocates", "t.aftertrace");
    let (mut open, mut lines) = (Open::new(), Vec::new());
    for record in trace.records.iter() {
        open.push(record);
        match record.kind {
            _ if open.stack(record.thread).is_empty() => {}
            Kind::Annotate(block) if block.origin == Origin::Heap => {
                lines.push(format!("{} {}", trace.catalog.site(block.site).name, block.count));
            }
            Kind::Release { origin: Origin::Heap, .. } => lines.push("free".into()),
            _ => {}
        }
    }
    let expected =
        "heap 100, free, heap (reallocated) 5000, heap 24, free, free, heap 7, free, heap (reallocated) 7, free";
    assert_eq!(lines.join(", "), expected);
    assert_eq!(trace.catalog.threads().len(), 1, "the recorder's threads are not in the trace");
}

const THREADS: usize = 8;
const BLOCKS: usize = 5_000;
/// Sizes that nothing else allocates.
const BUSY_SIZE: usize = 333;
const LAST_SIZE: usize = 777;

struct AllocatesAtExit(Vec<u8>);

impl Drop for AllocatesAtExit {
    fn drop(&mut self) {
        self.0 = black_box(vec![1; LAST_SIZE]);
    }
}

thread_local!(static AT_EXIT: RefCell<AllocatesAtExit> = const { RefCell::new(AllocatesAtExit(Vec::new())) });

/// The threads allocate before `init`, during it, after it and as they end.
fn contends() {
    static STARTED: Barrier = Barrier::new(THREADS + 1);
    let work = || {
        AT_EXIT.with_borrow_mut(|held| held.0.push(1));
        (0..BLOCKS).for_each(|size| drop(black_box(vec![0u8; 1 + size % 64])));
        STARTED.wait();
        (0..BLOCKS).for_each(|_| drop(black_box(vec![1u8; BUSY_SIZE])));
    };
    let mut threads: Vec<_> = (0..THREADS).map(|_| std::thread::spawn(work)).collect();
    aftertrace::init();
    STARTED.wait();
    threads.push(std::thread::Builder::new().name("late".into()).spawn(|| ()).unwrap());
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn contention_and_ending_threads_lose_nothing() {
    let trace = streamed("contends", "t.aftertrace");
    assert_eq!(losses(&trace), [""; 0]);
    let blocks = regions(&trace, Origin::Heap);
    let of_size = |size: usize| blocks.iter().filter(move |block| block.count == size as u64);
    assert_eq!((of_size(BUSY_SIZE).count(), of_size(LAST_SIZE).count()), (THREADS * BLOCKS, THREADS));
    let mut live = HashSet::new();
    for record in trace.records.iter() {
        match record.kind {
            Kind::Annotate(block) if [BUSY_SIZE, LAST_SIZE].contains(&(block.count as usize)) => {
                assert!(live.insert(block.address), "a block was handed out twice");
            }
            Kind::Release { address, .. } => drop(live.remove(&address)),
            _ => {}
        }
    }
    assert_eq!(live.len(), 0);
    let names: BTreeSet<_> = trace.catalog.threads().map(|(_, thread)| &*thread.name).collect();
    assert!(!names.iter().any(|name| name.starts_with("aftertrace")), "{names:?}");
}

fn it_works_with_recording_off_and_with_tiny_rings() {
    for setting in [("AFTERTRACE", "off"), ("AFTERTRACE_MEMORY", "128KiB")] {
        assert_eq!(Sandbox::new().run_well("contends", &[setting]), "");
    }
}

fn keeps_a_block() {
    aftertrace::init();
    drop(black_box(vec![0u8; 64 << 20]));
    black_box(vec![0u8; 16 << 20].leak());
    std::thread::sleep(std::time::Duration::from_millis(1000));
}

fn the_vitals_have_the_live_bytes() {
    let bytes = streamed("keeps_a_block", "out.aftertrace").catalog.observations.last(Metric::HeapBytes);
    assert!(bytes.is_some_and(|bytes| (16 << 20..32 << 20).contains(&bytes)), "{bytes:?}");
}
