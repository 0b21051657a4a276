//! What the system knows of this process, and a call at its exit.

use std::ffi::c_int;

/// Whether the program has rights that whoever started it lacks, so that its environment cannot be trusted.
pub(crate) fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it has no preconditions.
    return unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    #[cfg(all(unix, not(target_os = "linux")))]
    // SAFETY: they have no preconditions.
    return unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() };
    #[cfg(not(unix))]
    return false;
}

/// What to do at exit.
pub(crate) trait AtExit {
    /// `status` is the exit status, where the C library tells it.
    fn run(status: Option<i32>);
}

/// Has `H` run when `main` returns or `exit` is called.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn call_at_exit<H: AtExit>() {
    use std::ffi::c_void;
    unsafe extern "C" {
        fn on_exit(hook: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    extern "C" fn hook<H: AtExit>(status: c_int, _: *mut c_void) {
        H::run(Some(status & 0xff));
    }
    // SAFETY: the hook has the signature that glibc calls it with, and ignores the argument.
    unsafe { on_exit(hook::<H>, std::ptr::null_mut()) };
}

/// Has `H` run when `main` returns or `exit` is called.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn call_at_exit<H: AtExit>() {
    unsafe extern "C" {
        fn atexit(hook: extern "C" fn()) -> c_int;
    }
    extern "C" fn hook<H: AtExit>() {
        H::run(None);
    }
    // SAFETY: the hook has the signature that the C library calls it with.
    unsafe { atexit(hook::<H>) };
}

/// Runs `spawn` with all signals blocked but faults, so that a thread which it starts never takes one that is meant for
/// the program, and gets an error rather than SIGPIPE or SIGXFSZ from a write.
#[cfg(unix)]
pub(crate) fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    // SAFETY: a `sigset_t` is plain integers.
    let [mut blocked, mut before]: [libc::sigset_t; 2] = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a set of ours.
    unsafe { libc::sigfillset(&raw mut blocked) };
    for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGSYS] {
        // SAFETY: as above.
        unsafe { libc::sigdelset(&raw mut blocked, fault) };
    }
    // SAFETY: the pointers are to sets of ours.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut before) };
    let result = spawn();
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut()) };
    result
}

/// Runs `spawn`.
#[cfg(not(unix))]
pub(crate) fn without_signals<R>(spawn: impl FnOnce() -> R) -> R {
    spawn()
}
