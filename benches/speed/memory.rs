//! Memory records and the compiler's hooks, into rings that wrap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

use aftertrace::memory::{self, Alloc, Place};

use crate::measure::{self, ROUND, ROUNDS, Row, Target, report};

#[inline(never)]
fn allocate_and_free(allocator: &impl GlobalAlloc) {
    let layout = Layout::new::<[u64; 4]>();
    // SAFETY: the layout is not empty, and the block goes back with it.
    unsafe {
        let block = black_box(allocator.alloc(layout));
        assert!(!block.is_null());
        allocator.dealloc(block, layout);
    }
}

/// The rows that need the `hooks` feature, with the records that one call of each makes between them.
#[cfg(all(feature = "hooks", target_os = "linux"))]
fn hooked() -> (Vec<Row<'static>>, u64) {
    unsafe extern "C" {
        safe fn __tsan_func_entry(caller: usize);
        safe fn __tsan_func_exit();
        safe fn __tsan_read8(address: usize);
    }
    #[inline(never)]
    fn call(number: u64) -> u64 {
        __tsan_func_entry(0);
        let number = black_box(number);
        __tsan_func_exit();
        number
    }
    let access = Row::new("hooked memory access", 0.8, |n| __tsan_read8(8 * n as usize));
    (vec![access, Row::new("hooked call", 1.7, |n| _ = call(n))], 3)
}

#[cfg(not(all(feature = "hooks", target_os = "linux")))]
fn hooked() -> (Vec<Row<'static>>, u64) {
    println!("  (`--features hooks` adds the hooked call and access)");
    (Vec::new(), 0)
}

pub fn run() {
    aftertrace::try_init().expect("recording starts");
    let (hooked_rows, hooked_records) = hooked();
    let mut rows = vec![
        Row::new("allocation and free, bare", None, |_| allocate_and_free(&System)),
        Row::new("allocation and free, recorded", None, |_| allocate_and_free(&Alloc(System))),
        Row::new("memory access", 0.8, |n| memory::read(Place::new(8 * n as usize, 8))),
    ];
    rows.extend(hooked_rows);
    let pairs = measure::compare(rows);
    report("allocation and free, over the bare allocator", pairs[1] - pairs[0], "pairs", Target::AtMost(2.0));
    for live in measure::files_in("AFTERTRACE_LIVE_DIR") {
        let (kept, overwritten) = measure::count_records(&live);
        assert_eq!(kept + overwritten, (3 + hooked_records) * ROUND * ROUNDS, "every record went through the ring");
    }
}
