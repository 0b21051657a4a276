//! Starting the recorder's own threads.

use std::ffi::CStr;
use std::io;

/// The size of each one's stack. Only what is used takes memory.
pub(crate) const STACK_BYTES: usize = 2 << 20;

/// Runs `body` on a new thread that takes none of the program's signals.
///
/// The standard library's threads will not do. One aborts the process if it finds no memory as it starts, and each
/// takes a `ThreadId`, which changes those that the program prints.
#[cfg(target_os = "linux")]
pub(crate) fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, body: F) -> io::Result<()> {
    use std::ffi::c_void;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    extern "C" fn start<F: FnOnce()>(job: *mut c_void) -> *mut c_void {
        // The box is freed last, because a thread's first call of the allocator can take an arena, and be recorded.
        // SAFETY: it is the box that `spawn` has given up.
        let mut job = unsafe { Box::from_raw(job.cast::<(&CStr, Option<F>)>()) };
        // SAFETY: the pointer is to a C string.
        unsafe { libc::prctl(libc::PR_SET_NAME, job.0.as_ptr()) };
        let _hook_has_reported = job.1.take().map(|body| catch_unwind(AssertUnwindSafe(body)));
        std::ptr::null_mut()
    }

    let job = Box::into_raw(Box::new((name, Some(body))));
    // SAFETY: both are plain data, which the calls below fill in.
    let (mut thread, mut attributes) = unsafe { std::mem::zeroed() };
    // SAFETY: the attributes are initialised before they are used, and `start` takes the type that `job` points to.
    let error = super::process::without_signals(|| unsafe {
        libc::pthread_attr_init(&raw mut attributes);
        libc::pthread_attr_setstacksize(&raw mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&raw mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&raw mut thread, &raw const attributes, start::<F>, job.cast());
        libc::pthread_attr_destroy(&raw mut attributes);
        error
    });
    if error != 0 {
        // SAFETY: no thread has got the box.
        drop(unsafe { Box::from_raw(job) });
        return Err(io::Error::from_raw_os_error(error));
    }
    Ok(())
}

/// Runs `body` on a new thread that takes none of the program's signals.
#[cfg(not(target_os = "linux"))]
pub(crate) fn spawn<F: FnOnce() + Send + 'static>(name: &'static CStr, body: F) -> io::Result<()> {
    let builder = std::thread::Builder::new().name(name.to_string_lossy().into_owned()).stack_size(STACK_BYTES);
    super::process::without_signals(|| builder.spawn(body)).map(drop)
}
