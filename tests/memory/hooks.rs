//! The compiler's hooks, called as instrumented code calls them.

use std::cell::UnsafeCell;
use std::hint::black_box;

use aftertrace::trace::{Kind, Outcome, Start};

use crate::subjects::{Named, named};
use crate::{losses, streamed};

pub const SUBJECTS: &[Named] = named![calls_hooks, recurses];
pub const TESTS: &[Named] =
    named![calls_have_addresses_in_a_module, atomics_keep_their_meaning, calls_too_deep_are_counted];

unsafe extern "C" {
    safe fn __tsan_init();
    safe fn __tsan_func_entry(caller: usize);
    safe fn __tsan_func_exit();
    safe fn __tsan_unaligned_write4(address: usize);
    fn __tsan_atomic8_fetch_nand(at: *mut u8, value: u8, order: i32) -> u8;
    fn __tsan_atomic32_compare_exchange_val(at: *mut u32, old: u32, new: u32, success: i32, failure: i32) -> u32;
    fn __tsan_atomic128_fetch_add(at: *mut u128, value: u128, order: i32) -> u128;
    fn __tsan_atomic128_load(at: *mut u128, order: i32) -> u128;
}

struct Exit;

impl Drop for Exit {
    fn drop(&mut self) {
        __tsan_func_exit();
    }
}

/// `PLACE` keeps the linker from merging two of these.
#[inline(never)]
fn hooked<const PLACE: usize>(body: &dyn Fn()) {
    __tsan_func_entry(PLACE);
    let _exit = Exit;
    body();
}

fn calls_hooks() {
    __tsan_init();
    hooked::<1>(&|| {
        hooked::<2>(&aftertrace::init);
        hooked::<3>(&|| [0x1000, 0x1001].into_iter().for_each(|address| __tsan_unaligned_write4(address)));
        std::panic::catch_unwind(|| hooked::<3>(&|| std::panic::resume_unwind(Box::new(())))).unwrap_err();
    });
}

fn calls_have_addresses_in_a_module() {
    let trace = streamed("calls_hooks", "t.aftertrace");
    let executable = std::env::current_exe().unwrap();
    let module = trace.catalog.process.modules.iter().find(|module| executable == *module.path).unwrap();
    assert!(std::fs::read(executable).unwrap().windows(module.build_id.len()).any(|bytes| bytes == module.build_id));
    let mut sites = Vec::new();
    let line = |kind: Kind| match kind {
        Kind::Enter { site, .. } => {
            assert!(module.addresses.contains(&trace.catalog.site(site).number));
            sites.push(site);
            Some(format!("enter {}", sites.iter().position(|&known| known == site)?))
        }
        Kind::Exit { outcome, .. } => Some(outcome.name().to_owned()),
        Kind::Write(access) => Some(format!("{:x} {}", access.address, access.unaligned)),
        _ => None,
    };
    let lines: Vec<_> = trace.records.iter().map(|record| record.kind).filter_map(line).collect();
    let [returned, unwound] = [Outcome::Returned, Outcome::Unwound].map(Outcome::name);
    assert_eq!(lines[..3], ["enter 0", "enter 1", returned], "the calls around `init`");
    assert_eq!(lines[3..], ["enter 2", "1000 false", "1001 true", returned, "enter 2", unwound, returned]);
}

fn atomics_keep_their_meaning() {
    struct Wide(UnsafeCell<u128>);
    // SAFETY: it is touched only atomically.
    unsafe impl Sync for Wide {}
    static WIDE: Wide = Wide(UnsafeCell::new(0));
    const STEP: u128 = u64::MAX as u128;
    // SAFETY: the cell is aligned, and lives for ever.
    let add = || (0..50_000).for_each(|_| _ = unsafe { __tsan_atomic128_fetch_add(WIDE.0.get(), STEP, 0) });
    std::thread::scope(|threads| (0..4).for_each(|_| drop(threads.spawn(add))));
    let (mut byte, mut word) = (0b1100, 5);
    // SAFETY: the pointers are to values of those types.
    unsafe {
        assert_eq!(__tsan_atomic128_load(WIDE.0.get(), 5), 200_000 * STEP);
        assert_eq!((__tsan_atomic8_fetch_nand(&raw mut byte, 0b1010, 0), byte), (0b1100, !0b1000));
        assert_eq!((__tsan_atomic32_compare_exchange_val(&raw mut word, 4, 9, 5, 0), word), (5, 5));
        assert_eq!((__tsan_atomic32_compare_exchange_val(&raw mut word, 5, 9, 5, 0), word), (5, 9));
    }
}

fn recurses() {
    fn descend(levels: u32) {
        hooked::<4>(&|| _ = black_box(levels.checked_sub(1).map(descend)));
    }
    aftertrace::init();
    descend(4_099);
    descend(0);
}

fn calls_too_deep_are_counted() {
    let trace = streamed("recurses", "t.aftertrace");
    assert_eq!(losses(&trace), ["lost 8 no_room"]);
    let count = |wanted: fn(Kind) -> bool| trace.records.iter().filter(|record| wanted(record.kind)).count();
    assert_eq!(count(|kind| matches!(kind, Kind::Enter { start: Start::Recorded, .. })), 4_097);
    assert_eq!(count(|kind| matches!(kind, Kind::Exit { outcome: Outcome::Returned, .. })), 4_097);
}
