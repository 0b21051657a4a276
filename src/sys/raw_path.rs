//! Files for a signal handler. The standard library's calls allocate when a path is long.

use std::ffi::{CString, c_int};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// A path in the form that the system takes.
pub(crate) struct RawPath(CString);

impl RawPath {
    /// A path that holds a NUL becomes the empty one, on which every call fails.
    pub(crate) fn new(path: &Path) -> RawPath {
        RawPath(CString::new(path.as_os_str().as_bytes()).unwrap_or_default())
    }

    /// Creates a folder with mode 0700.
    pub(crate) fn create_folder(&self) -> io::Result<()> {
        // SAFETY: the pointer is to a C string.
        checked(unsafe { libc::mkdir(self.0.as_ptr(), 0o700) }).map(drop)
    }

    /// Creates a file with mode 0600, where nothing is yet.
    pub(crate) fn create(&self) -> io::Result<File> {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL | libc::O_CLOEXEC;
        // SAFETY: the pointer is to a C string.
        let descriptor = checked(unsafe { libc::open(self.0.as_ptr(), flags, 0o600) })?;
        // SAFETY: it has just been opened, and nothing else owns it.
        Ok(unsafe { File::from_raw_fd(descriptor) })
    }

    pub(crate) fn rename(&self, to: &RawPath) -> io::Result<()> {
        // SAFETY: the pointers are to C strings.
        checked(unsafe { libc::rename(self.0.as_ptr(), to.0.as_ptr()) }).map(drop)
    }

    /// Whether nothing is at this path.
    pub(crate) fn is_missing(&self) -> bool {
        // SAFETY: the pointer is to a C string.
        checked(unsafe { libc::access(self.0.as_ptr(), libc::F_OK) })
            .is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
    }

    /// Removes the file, if it is there.
    pub(crate) fn remove(&self) {
        // SAFETY: the pointer is to a C string.
        unsafe { libc::unlink(self.0.as_ptr()) };
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
