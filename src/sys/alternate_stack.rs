//! Alternate signal stacks for threads that have none, such as those that C code starts.
//!
//! Without one, no handler can run when the thread overflows its stack.

#[cfg(target_os = "linux")]
pub(super) use platform::{current, enable};
pub(crate) use platform::{provide, release};

#[cfg(target_os = "linux")]
mod platform {
    use std::cell::Cell;
    use std::ffi::c_void;
    use std::ptr;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use aftertrace_core::sys::disposition;

    /// The program's own handlers may come to run on it, so it is generous. It takes no memory until it is used.
    const STACK_BYTES: usize = 256 << 10;
    /// As large as any page.
    const GUARD_BYTES: usize = 64 << 10;

    /// The address of the recorder's handler of SIGSEGV, or 0.
    static HANDLER: AtomicUsize = AtomicUsize::new(0);

    thread_local! {
        /// The mapping that this thread was given, or null.
        static MAPPING: Cell<*mut c_void> = const { Cell::new(ptr::null_mut()) };
    }

    /// Makes [`provide`] work while `handler` is the one for SIGSEGV. It is called before any thread records.
    pub(in crate::sys) fn enable(handler: usize) {
        HANDLER.store(handler, Relaxed);
    }

    /// The calling thread's alternate stack. If the system does not tell, it has no flags and no size.
    pub(in crate::sys) fn current() -> libc::stack_t {
        let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: with no new stack it only fills in our description.
        unsafe { libc::sigaltstack(ptr::null(), &raw mut stack) };
        stack
    }

    /// Gives the calling thread an alternate stack, unless it has one or memory is short.
    pub(crate) fn provide() {
        let handler = HANDLER.load(Relaxed);
        let is_missing = || MAPPING.get().is_null() && current().ss_flags & libc::SS_DISABLE != 0;
        if handler == 0 || !is_missing() || disposition::handler(libc::SIGSEGV) != handler {
            return;
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: it makes a new mapping, and replaces none.
        let mapping = unsafe { libc::mmap(ptr::null_mut(), GUARD_BYTES + STACK_BYTES, libc::PROT_NONE, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return;
        }
        MAPPING.set(mapping);
        let stack = libc::stack_t { ss_sp: mapping.wrapping_byte_add(GUARD_BYTES), ss_flags: 0, ss_size: STACK_BYTES };
        // SAFETY: the range lies in the new mapping, which stays until `release` has taken it out of use.
        unsafe {
            if libc::mprotect(stack.ss_sp, STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                libc::sigaltstack(&raw const stack, ptr::null_mut());
            }
        }
    }

    /// Frees the stack that the calling thread was given, as the thread ends.
    pub(crate) fn release() {
        let mapping = MAPPING.replace(ptr::null_mut());
        if mapping.is_null() {
            return;
        }
        let is_in_use = current().ss_sp == mapping.wrapping_byte_add(GUARD_BYTES);
        let none = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: STACK_BYTES };
        // SAFETY: the pointer is to a description of ours. The call fails if a handler is running on the stack.
        if !is_in_use || unsafe { libc::sigaltstack(&raw const none, ptr::null_mut()) } == 0 {
            // SAFETY: the mapping is ours, and no signal can be delivered on it any more.
            unsafe { libc::munmap(mapping, GUARD_BYTES + STACK_BYTES) };
        }
    }
}

/// No signal is handled here.
#[cfg(not(target_os = "linux"))]
mod platform {
    pub(crate) fn provide() {}

    pub(crate) fn release() {}
}
