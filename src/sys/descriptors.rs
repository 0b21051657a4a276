//! Keeping the recorder's descriptors apart from the program's, which may close any number and use it again.

/// Gives the calling thread an empty descriptor table of its own, and says whether the system allowed that.
///
/// What the thread opens from then on, no other thread can close, reuse or hand to a child, and it keeps none of the
/// program's pipes open. The threads that it starts share its table.
#[cfg(target_os = "linux")]
pub(crate) fn use_own_table() -> bool {
    use std::ffi::c_uint;
    const CLOSE_RANGE_UNSHARE: c_uint = 2;
    // SAFETY: it closes only this thread's copies. The caller holds no descriptor, and is given none later.
    if unsafe { libc::syscall(libc::SYS_close_range, 0 as c_uint, c_uint::MAX, CLOSE_RANGE_UNSHARE) } != 0 {
        return false;
    }
    // What a library prints on this thread must not land in a file that has got one of the three standard numbers.
    for _ in 0..3 {
        let placeholder = std::fs::File::options().write(true).open("/dev/null").or_else(|_| std::fs::File::open("/"));
        std::mem::forget(placeholder);
    }
    true
}

/// Says `false`: here all threads share one table.
#[cfg(not(target_os = "linux"))]
pub(crate) fn use_own_table() -> bool {
    false
}
