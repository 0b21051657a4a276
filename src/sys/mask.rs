//! The calling thread's signal mask.

/// Whether the thread keeps out signals that no ordinary thread blocks, as the recorder's own do.
#[cfg(unix)]
pub(crate) fn blocks_signals() -> bool {
    let mut mask = std::mem::MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: with no new mask it only fills in ours.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), mask.as_mut_ptr()) };
    // SAFETY: the set is initialised.
    [libc::SIGURG, libc::SIGXCPU].iter().all(|&signal| unsafe { libc::sigismember(mask.as_ptr(), signal) } == 1)
}

/// There are no signals here.
#[cfg(not(unix))]
pub(crate) fn blocks_signals() -> bool {
    true
}
