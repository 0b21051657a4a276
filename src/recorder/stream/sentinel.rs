//! Noticing that the program has closed the outputs' descriptors, where the writer thread shares its table.
//!
//! The formats own their descriptors. But a program that closes descriptors it does not know closes a whole range, and
//! so also one of the sentinels that are opened before and after the outputs.

use std::fs::File;
use std::io;

/// A descriptor of a pipe that nothing else refers to.
pub(super) struct Sentinel {
    file: Option<File>,
    identity: Option<(u64, u64)>,
}

impl Sentinel {
    #[cfg(unix)]
    pub(super) fn open() -> io::Result<Sentinel> {
        let file = File::from(std::os::fd::OwnedFd::from(io::pipe()?.0));
        Ok(Sentinel { identity: identity(&file), file: Some(file) })
    }

    /// Here programs do not close handles by number.
    #[cfg(not(unix))]
    pub(super) fn open() -> io::Result<Sentinel> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether its number still stands for its pipe.
    pub(super) fn is_intact(&self) -> bool {
        self.file.as_ref().and_then(identity) == self.identity
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if !self.is_intact() {
            std::mem::forget(self.file.take());
        }
    }
}

#[cfg(unix)]
fn identity(file: &File) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    file.metadata().ok().map(|found| (found.dev(), found.ino()))
}

#[cfg(not(unix))]
fn identity(_file: &File) -> Option<(u64, u64)> {
    None
}
