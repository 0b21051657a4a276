//! The calling thread's signal mask. A signal handler may call all of it.

#[cfg(unix)]
use std::{ffi::c_int, mem::zeroed, ptr};

#[cfg(unix)]
fn blocked() -> libc::sigset_t {
    // SAFETY: a set is plain integers.
    let mut mask = unsafe { zeroed() };
    // SAFETY: with no new mask it only fills in ours.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &raw mut mask) };
    mask
}

#[cfg(unix)]
fn has(set: &libc::sigset_t, signal: c_int) -> bool {
    // SAFETY: the set is initialised.
    unsafe { libc::sigismember(set, signal) == 1 }
}

/// Whether the thread keeps out signals that no ordinary thread blocks, as the recorder's own do.
#[cfg(unix)]
pub(crate) fn blocks_signals() -> bool {
    let mask = blocked();
    has(&mask, libc::SIGURG) && has(&mask, libc::SIGXCPU)
}

/// There are no signals here.
#[cfg(not(unix))]
pub(crate) fn blocks_signals() -> bool {
    true
}

/// Whether the thread shows a sign of being in a signal handler: a blocked signal, or the alternate stack.
#[cfg(unix)]
pub(crate) fn may_be_in_handler() -> bool {
    // SAFETY: it is integers and a raw pointer.
    let mut stack: libc::stack_t = unsafe { zeroed() };
    // SAFETY: with no new stack it only fills in our description.
    unsafe { libc::sigaltstack(ptr::null(), &raw mut stack) };
    let mask = blocked();
    stack.ss_flags & libc::SS_ONSTACK != 0
        || (1..if cfg!(target_os = "linux") { 65 } else { 32 }).any(|n| has(&mask, n))
}

/// There are no signals here.
#[cfg(not(unix))]
pub(crate) fn may_be_in_handler() -> bool {
    false
}

/// Lets SIGABRT reach the thread.
pub(crate) fn unblock_abort() {
    #[cfg(unix)]
    // SAFETY: a set is plain integers, and the pointers are to ours.
    unsafe {
        let mut abort = zeroed();
        libc::sigemptyset(&raw mut abort);
        libc::sigaddset(&raw mut abort, libc::SIGABRT);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const abort, ptr::null_mut());
    }
}

/// Runs `write`, which says whether it succeeded, so that it raises none of the signals that would end or stop the
/// program.
#[cfg(target_os = "linux")]
pub(crate) fn write_quietly(write: impl FnOnce() -> bool) {
    // SAFETY: a set is plain integers, and here all zeros is the empty one.
    let [mut raised, mut before, mut pending]: [libc::sigset_t; 3] = unsafe { zeroed() };
    for signal in [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGTTOU] {
        // SAFETY: the pointer is to a set of ours.
        unsafe { libc::sigaddset(&raw mut raised, signal) };
    }
    // SAFETY: the pointers are to sets of ours.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const raised, &raw mut before);
        libc::sigpending(&raw mut pending);
    }
    let signal = match (!write()).then(|| std::io::Error::last_os_error().raw_os_error()).flatten() {
        Some(libc::EPIPE) => Some(libc::SIGPIPE),
        Some(libc::EFBIG) => Some(libc::SIGXFSZ),
        _ => None,
    };
    // One that was pending already is the program's.
    if let Some(signal) = signal.filter(|&signal| !has(&pending, signal)) {
        // SAFETY: the pointers are to a set of ours and to a time of zero, and it takes null for the details.
        unsafe {
            libc::sigemptyset(&raw mut raised);
            libc::sigaddset(&raw mut raised, signal);
            libc::sigtimedwait(&raw const raised, ptr::null_mut(), &zeroed());
        }
    }
    // SAFETY: the pointer is to a set of ours.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, ptr::null_mut()) };
}

/// Runs `write`. Here a pending signal cannot be taken back without the risk of waiting for it.
#[cfg(not(target_os = "linux"))]
pub(crate) fn write_quietly(write: impl FnOnce() -> bool) {
    write();
}
