//! What the system knows of this process, and calls at its exit and after a fork.

use std::ffi::c_int;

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
#[cfg(not(any(all(target_os = "linux", target_env = "gnu"), target_family = "wasm")))]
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

/// Does nothing: here no recording starts, and there may be no C library.
#[cfg(target_family = "wasm")]
pub(crate) fn call_at_exit<H: AtExit>() {}

/// If this code is in a shared library, keeps `dlclose` from unmapping it under the hooks and threads that refer to it.
pub(crate) fn stay_loaded() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
    {
        let module_at = |address: usize| {
            // SAFETY: it is raw pointers.
            let mut module: libc::Dl_info = unsafe { std::mem::zeroed() };
            // SAFETY: the address is only compared, and the description is ours.
            (unsafe { libc::dladdr(std::ptr::without_provenance(address), &raw mut module) } != 0).then_some(module)
        };
        // SAFETY: it has no preconditions.
        let program = module_at(unsafe { libc::getauxval(libc::AT_PHDR) } as usize).map(|it| it.dli_fbase);
        if let Some(library) = module_at(stay_loaded as *const () as usize).filter(|it| Some(it.dli_fbase) != program) {
            // SAFETY: the name is the loader's own, and with these flags it loads and runs nothing.
            unsafe { libc::dlopen(library.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
        }
    }
}

/// Has the hooks run around each `fork`. In the child, only what a signal handler may do is safe.
pub(crate) fn call_around_fork(_before: extern "C" fn(), _in_parent: extern "C" fn(), _in_child: extern "C" fn()) {
    #[cfg(unix)]
    // SAFETY: the hooks have the signature that the C library calls them with.
    let _ = unsafe { libc::pthread_atfork(Some(_before), Some(_in_parent), Some(_in_child)) };
}

/// In a forked child, fills the pages of `hole`, which the parent's live file has left, so that what still refers to
/// it can never reach memory that the child maps later. Says whether all of them were free.
#[cfg(target_os = "linux")]
pub(crate) fn fill_hole(hole: std::ops::Range<usize>) -> bool {
    // SAFETY: it has no preconditions.
    let start = hole.start - hole.start % unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }.max(1);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    let (wanted, access) = (std::ptr::without_provenance_mut(start), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: with these flags it replaces no mapping.
    wanted == unsafe { libc::mmap(wanted, hole.end - start, access, flags, -1, 0) }
}

/// Replaces the `bytes` of the live file's mapping, which starts with `header`, by private zeros, and says whether it did.
#[cfg(target_os = "linux")]
pub(crate) fn replace_with_zeros(header: &'static [std::sync::atomic::AtomicU64], bytes: usize) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
    let start = header.as_ptr().cast_mut().cast();
    // SAFETY: the range is the recorder's own mapping, which is never unmapped and is only accessed through atomics. To
    // those, the change is the same as another process's writing zeros to the file.
    start == unsafe { libc::mmap(start, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }
}

/// There is no live file here.
#[cfg(not(target_os = "linux"))]
pub(crate) fn replace_with_zeros(_header: &'static [std::sync::atomic::AtomicU64], _bytes: usize) -> bool {
    false
}

/// There is no live file here, and so no hole.
#[cfg(not(target_os = "linux"))]
pub(crate) fn fill_hole(_hole: std::ops::Range<usize>) -> bool {
    false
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

/// The size beyond which growing a file would kill the process.
#[cfg(target_os = "linux")]
pub(crate) fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit64 { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the pointer is to an `rlimit64` of ours.
    unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}

/// No limit is known here.
#[cfg(not(target_os = "linux"))]
pub(crate) fn file_size_limit() -> u64 {
    u64::MAX
}

/// Has the filesystem set aside space for the first `bytes` of `file`.
#[cfg(target_os = "linux")]
pub(crate) fn allocate(file: &std::fs::File, bytes: u64) -> std::io::Result<()> {
    // SAFETY: the descriptor is open throughout the call.
    match unsafe { libc::posix_fallocate64(std::os::fd::AsRawFd::as_raw_fd(file), 0, bytes as i64) } {
        0 => Ok(()),
        error => Err(std::io::Error::from_raw_os_error(error)),
    }
}
