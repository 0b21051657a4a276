//! Recording the calls and accesses that the compiler's hooks report.
#![forbid(unsafe_code)]

use std::io::Write;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, compiler_fence};

use aftertrace_core::wire::record::{ATOMIC, First, UNALIGNED, action};

use super::modules;
use crate::capture::memory::{access, is_recording, small_access};
use crate::capture::self_tracing_guard::is_in_recorder;
use crate::capture::shared::{self, Shared};
use crate::capture::{Meta, Name, SiteMap, hooked};
use crate::sys::thread::with_inlined;

/// Calls deeper than this are counted as lost.
const MAX_DEPTH: usize = 4096;
/// Of the calls that are already open when recording starts, this many get an entry record.
const EARLY_DEPTH: usize = 32;

static FUNCTIONS: SiteMap<{ 1 << 16 }> = SiteMap::new();

thread_local! {
    static CALLS: Calls = const {
        Calls {
            has_early: AtomicBool::new(true),
            depth: AtomicUsize::new(0),
            entries: [const { AtomicU32::new(0) }; MAX_DEPTH],
            early: [const { AtomicUsize::new(0) }; EARLY_DEPTH],
        }
    };
}

/// A thread's open instrumented calls, kept because the exit hook is not told which call ends. The fields are atomic
/// because signal handlers use them too.
#[repr(C)]
struct Calls {
    /// Whether `early` may hold a call. It starts as true, so that a thread's first hook also registers the modules.
    has_early: AtomicBool,
    depth: AtomicUsize,
    /// What each exit needs, or 0 if the entry was not written.
    entries: [AtomicU32; MAX_DEPTH],
    /// An address in each of the outermost calls, if it began while nothing was recorded.
    early: [AtomicUsize; EARLY_DEPTH],
}

/// Each instrumented object file calls this before `main`.
pub(super) fn instrumented() {
    modules::list();
}

/// Enters the calls that were open when recording started, so that `main` is in the trace.
#[inline(always)]
pub(crate) fn catch_up() {
    if CALLS.with(|calls| calls.has_early.load(Relaxed)) && is_recording() {
        enter_early_calls();
    }
}

#[cold]
#[inline(never)]
fn enter_early_calls() {
    let Some(shared) = shared::get().filter(|_| !is_in_recorder()) else { return };
    modules::register(shared);
    CALLS.with(|calls| {
        // Their entries cannot be inserted under a frame that is already on the stack.
        if calls.has_early.swap(false, Relaxed) && hooked::is_stack_empty() {
            for (entry, early) in calls.entries.iter().zip(&calls.early).take(calls.depth.load(Relaxed)) {
                match early.swap(0, Relaxed) {
                    0 => {}
                    address => entry.store(record_entry(shared, address), Relaxed),
                }
            }
        }
    });
}

/// The function around `address` has been called.
pub(super) extern "C" fn enter(address: usize) {
    if is_in_recorder() {
        return;
    }
    catch_up();
    with_inlined(
        &CALLS,
        #[inline(always)]
        |calls| {
            // The place is taken before it is filled. The fence pairs with this load, as made by a signal handler.
            let depth = calls.depth.load(Relaxed);
            calls.depth.store(depth.wrapping_add(1), Relaxed);
            compiler_fence(SeqCst);
            match (calls.entries.get(depth), shared::get().filter(|_| is_recording())) {
                (Some(entry), Some(shared)) => entry.store(record_entry(shared, address), Relaxed),
                (Some(entry), None) => {
                    entry.store(0, Relaxed);
                    calls.early.get(depth).inspect(|early| early.store(address, Relaxed));
                    calls.has_early.store(true, Relaxed);
                }
                (None, Some(_)) => hooked::count_too_deep(),
                (None, None) => {}
            }
        },
    );
}

#[inline(always)]
pub(super) fn exit() {
    if is_in_recorder() {
        return;
    }
    CALLS.with(|calls| {
        let Some(depth) = calls.depth.load(Relaxed).checked_sub(1) else { return };
        let entry = calls.entries.get(depth).map_or(0, |entry| entry.load(Relaxed));
        // The place is read before it is given up. The fence pairs with a signal handler's load in `enter`.
        compiler_fence(SeqCst);
        calls.depth.store(depth, Relaxed);
        if entry != 0 {
            hooked::exit(entry);
        }
    });
}

#[inline(always)]
fn record_entry(shared: &'static Shared, address: usize) -> u32 {
    hooked::enter(FUNCTIONS.site(shared, address as u64, move || register(shared, address)))
}

/// Until `aftertrace run` has named a function, its address is its name.
fn register(shared: &'static Shared, address: usize) -> u32 {
    // A forked child has a recording of its own, which does not have the modules yet.
    modules::register(shared);
    let mut digits = [0; 18];
    let name = write!(&mut digits[..], "{address:#018x}").ok().and_then(|()| str::from_utf8(&digits).ok());
    shared.register(&Meta { name: Name::Literal(name.unwrap_or("")), number: address as u64, ..Meta::BLANK }.entry())
}

const fn action(writes: bool) -> u32 {
    if writes { action::WRITE } else { action::READ }
}

/// The compiler calls an access unaligned whenever it cannot prove otherwise, so that is checked.
#[inline(always)]
pub(super) fn plain(writes: bool, address: usize, size: u32, may_be_unaligned: bool) {
    let flags = if may_be_unaligned && !address.is_multiple_of(size as usize) { UNALIGNED } else { 0 };
    catch_up();
    small_access(First::short(action(writes), size | flags), address as u64);
}

#[inline(always)]
pub(super) fn atomic(writes: bool, address: usize, size: u32) {
    catch_up();
    small_access(First::short(action(writes), size | ATOMIC), address as u64);
}

#[inline(always)]
pub(super) fn range(writes: bool, address: usize, size: usize) {
    catch_up();
    access(action(writes), 0, address as u64, size as u64);
}
