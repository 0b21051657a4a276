//! Stacks for saving a crash and for unwinding at a panic, since the thread's own may be nearly used up.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The size of each. It takes no memory until it is used.
pub(super) const BYTES: usize = 1 << 20;

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; BYTES]>);

// SAFETY: only `run_on` touches it, on one thread at a time.
unsafe impl Sync for Stack {}

static CRASH_STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));
static PANIC_STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));
static IS_PANIC_STACK_USED: AtomicBool = AtomicBool::new(false);

/// Runs `work` on the stack for crashes. A panic in it aborts.
///
/// # Safety
/// No other call may be running, and no signal handler that returns may start on the stack that this one leaves.
pub(super) unsafe fn run(work: &mut dyn FnMut()) {
    // SAFETY: the caller's promises are the same.
    unsafe { run_on(&CRASH_STACK, work) }
}

/// Runs `work` on the stack for panics, unless another thread is on that, and says whether it did.
#[cfg_attr(not(feature = "stacks"), allow(dead_code, reason = "only the unwinder needs it"))]
pub(crate) fn try_run_for_panic(work: &mut dyn FnMut()) -> bool {
    // Acquire: pairs with the release below.
    let is_free = !IS_PANIC_STACK_USED.swap(true, Acquire);
    if is_free {
        // SAFETY: the flag keeps other threads out, and all signals are blocked but faults, which end the process here.
        super::process::without_signals(|| unsafe { run_on(&PANIC_STACK, work) });
        IS_PANIC_STACK_USED.store(false, Release);
    }
    is_free
}

/// In a forked child: the thread that was on the stack for panics does not exist here.
pub(super) fn forget_user() {
    IS_PANIC_STACK_USED.store(false, Release);
}

/// # Safety
/// As for [`run`], with this `stack`.
unsafe fn run_on(stack: &Stack, mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    let top = stack.0.get().wrapping_add(1);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the stack is aligned and ours alone. `call` keeps r12, from which the stack pointer is put back.
    unsafe {
        std::arch::asm!(
            "mov r12, rsp", "mov rsp, {top}", "call {call}", "mov rsp, r12",
            top = in(reg) top, call = sym call, in("rdi") &raw mut work, out("r12") _, clobber_abi("C"),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above, with x20.
    unsafe {
        std::arch::asm!(
            "mov x20, sp", "mov sp, {top}", "bl {call}", "mov sp, x20",
            top = in(reg) top, call = sym call, in("x0") &raw mut work, out("x20") _, clobber_abi("C"),
        );
    }
}
