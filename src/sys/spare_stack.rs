//! A stack for saving a crash, since a signal handler's own may be nearly used up.

use std::cell::UnsafeCell;

/// Its size. It takes no memory until it is used.
pub(super) const BYTES: usize = 1 << 20;

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; BYTES]>);

// SAFETY: only `run` touches it, on one thread at a time.
unsafe impl Sync for Stack {}

static STACK: Stack = Stack(UnsafeCell::new([0; BYTES]));

/// Runs `work` on the spare stack. A panic in it aborts.
///
/// # Safety
/// No other call may be running, and no signal handler that returns may start on the stack that this one leaves.
pub(super) unsafe fn run(mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    let top = STACK.0.get().wrapping_add(1);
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
