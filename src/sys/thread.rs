//! What the system knows of the calling thread, and a call at its very end.

use std::cell::Cell;

pub(crate) use platform::{call_at_end, tid, with_name};

thread_local! {
    static TID: Cell<u32> = const { Cell::new(0) };
}

/// As [`tid`], with no system call after the first.
#[inline(always)]
pub(crate) fn cached_tid() -> u32 {
    #[cold]
    fn ask() -> u32 {
        TID.set(tid() as u32);
        TID.get()
    }
    match TID.get() {
        0 => ask(),
        tid => tid,
    }
}

/// In a forked child: the thread has another id than in the parent.
pub(crate) fn forget_tid() {
    TID.set(0);
}

/// As `key.with(work)`, which the compiler does not inline around a large closure: that costs two calls, one of them
/// indirect, in place of one addition.
#[inline(always)]
pub(crate) fn with_inlined<T, R>(key: &'static std::thread::LocalKey<T>, work: impl FnOnce(&T) -> R) -> R {
    let value = key.with(std::ptr::from_ref);
    // SAFETY: a thread-local that `with` has lent stays until its thread runs destructors, which is not before `work`
    // returns, and the reference does not outlive `work`.
    work(unsafe { &*value })
}

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::{CStr, c_void};
    use std::sync::atomic::AtomicU64;
    use std::sync::atomic::Ordering::{AcqRel, Acquire};

    pub(crate) fn tid() -> u64 {
        // SAFETY: it has no preconditions.
        unsafe { libc::syscall(libc::SYS_gettid) as u64 }
    }

    /// Gives `take` the thread's name, of which the kernel keeps 15 bytes. The standard library has the rest, but asking
    /// it can abort the program: from a signal handler as a thread starts, or from a destructor as it ends.
    pub(crate) fn with_name<R>(_may_allocate: bool, take: impl FnOnce(&str) -> R) -> R {
        if tid() == u64::from(std::process::id()) {
            return take("main");
        }
        let mut bytes = [0u8; 16];
        // SAFETY: the kernel writes at most 16 bytes, the last of them 0.
        unsafe { libc::prctl(libc::PR_GET_NAME, bytes.as_mut_ptr()) };
        let short = CStr::from_bytes_until_nul(&bytes).map_or(&[][..], CStr::to_bytes);
        take(short.utf8_chunks().next().map_or("", |text| text.valid()))
    }

    /// Has `hook` called when this thread ends, after the destructors of Rust's thread-locals. It replaces an earlier
    /// hook, and never enters Rust's allocator.
    pub(crate) fn call_at_end(hook: fn()) {
        const NO_KEY: u64 = u64::MAX;
        static KEY: AtomicU64 = AtomicU64::new(NO_KEY);
        extern "C" fn run(hook: *mut c_void) {
            // SAFETY: the key's only values are the `fn()` pointers that are stored below.
            let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
            hook();
        }
        // Acquire: pairs with the exchange below.
        if KEY.load(Acquire) == NO_KEY {
            let mut key = 0;
            // SAFETY: the pointer is to a key of ours.
            let created = unsafe { libc::pthread_key_create(&raw mut key, Some(run)) } == 0;
            if created && KEY.compare_exchange(NO_KEY, key.into(), AcqRel, Acquire).is_err() {
                // SAFETY: the key was just created, and nobody else has seen it.
                unsafe { libc::pthread_key_delete(key) };
            }
        }
        if let Ok(key) = libc::pthread_key_t::try_from(KEY.load(Acquire)) {
            // SAFETY: the key was created above and is never deleted.
            unsafe { libc::pthread_setspecific(key, hook as *const c_void) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::cell::Cell;

    pub(crate) fn tid() -> u64 {
        0
    }

    pub(crate) fn with_name<R>(may_allocate: bool, take: impl FnOnce(&str) -> R) -> R {
        let thread = may_allocate.then(|| std::panic::catch_unwind(std::thread::current).ok()).flatten();
        take(thread.as_ref().and_then(|thread| thread.name()).unwrap_or(""))
    }

    pub(crate) fn call_at_end(hook: fn()) {
        struct AtEnd(Cell<fn()>);
        impl Drop for AtEnd {
            fn drop(&mut self) {
                self.0.get()();
            }
        }
        thread_local!(static AT_END: AtEnd = const { AtEnd(Cell::new(|| ())) });
        let _already_ending = AT_END.try_with(|at_end| at_end.0.set(hook));
    }
}
