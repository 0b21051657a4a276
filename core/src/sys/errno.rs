//! Hiding our system calls from a program that is about to read `errno`.

/// Runs `work`, and leaves `errno` as it was.
#[cfg(target_os = "linux")]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: it has no preconditions.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: the pointer is to this thread's `errno`, which lives as long as the thread.
    let before = unsafe { errno.read() };
    let result = work();
    // SAFETY: as above.
    unsafe { errno.write(before) };
    result
}

/// Runs `work`. Recording makes no system call that fails here.
#[cfg(not(target_os = "linux"))]
pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    work()
}
