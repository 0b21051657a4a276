//! What each signal does to this process. A signal handler may call all of it.

use std::ffi::c_int;
use std::ptr;

/// A handler, with its mask and flags.
pub type Action = libc::sigaction;

/// The action that a signal has when no handler is installed.
pub fn default_action() -> Action {
    // SAFETY: it is integers and an optional function. All zeros is SIG_DFL, with no flags and an empty mask.
    unsafe { std::mem::zeroed() }
}

/// The action that `signal` has now.
pub fn get(signal: c_int) -> Action {
    let mut action = default_action();
    // SAFETY: the pointer is to an action of ours.
    unsafe { libc::sigaction(signal, ptr::null(), &raw mut action) };
    action
}

/// The handler's address, `SIG_DFL` or `SIG_IGN`.
pub fn handler(signal: c_int) -> usize {
    get(signal).sa_sigaction
}

/// Installs `action` for `signal`.
///
/// # Safety
/// `action` must be one that [`get`] gave, or have a handler of the type that its flags say.
pub unsafe fn set(signal: c_int, action: &Action) {
    // SAFETY: the pointer is to an action, whose handler the caller vouches for.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

/// Gives `signal` its default action.
pub fn reset(signal: c_int) {
    // SAFETY: the default action has no handler.
    unsafe { set(signal, &default_action()) };
}

/// Ends the process with `signal`; where that has no effect, with the status that a shell would give.
pub fn die_of(signal: c_int) -> ! {
    reset(signal);
    let mut only = default_action().sa_mask;
    // SAFETY: the pointers are to a set of ours, and the other calls have no preconditions.
    unsafe {
        libc::sigaddset(&raw mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const only, ptr::null_mut());
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}
