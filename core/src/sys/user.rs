//! Whose rights the process has.

/// Whether the program has rights that whoever started it lacks, so that its environment cannot be trusted.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    // SAFETY: it has no preconditions.
    return unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    #[cfg(all(unix, not(target_os = "linux")))]
    // SAFETY: they have no preconditions.
    return unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() };
    #[cfg(not(unix))]
    return false;
}

/// The user whose rights the program has.
pub fn id() -> u32 {
    #[cfg(unix)]
    // SAFETY: it has no preconditions.
    return unsafe { libc::geteuid() };
    #[cfg(not(unix))]
    return 0;
}
