//! The recorder's error, and its warnings on stderr.

use std::fmt;

use crate::sys::stderr;

/// Why the recorder could not do what was asked. The message names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(super) fn new(message: impl fmt::Display) -> Error {
        Error(message.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Prints one line on stderr.
pub(super) fn warn(message: impl fmt::Display) {
    stderr::write(format!("aftertrace: {message}\n").as_bytes());
}
