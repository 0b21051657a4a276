//! What can go wrong in the recorder, and how a program is told when it did not ask.

use std::fmt;

use crate::sys::process;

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
    process::say(format!("aftertrace: {message}\n").as_bytes());
}
