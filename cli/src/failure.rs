//! The failures that scripts can tell apart by exit status.

use std::{fmt, io};

/// A failure with an exit status of its own. Any other error exits with 1.
#[derive(Debug)]
pub enum Failure {
    /// The arguments make no sense.
    Usage(String),
    /// There is no such recording, function or thread.
    NotFound(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Failure::Usage(message) | Failure::NotFound(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Failure {}

pub fn exit_status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(Failure::Usage(_)) => 2,
        Some(Failure::NotFound(_)) => 3,
        None => 1,
    }
}

/// Whether the reader of standard output has closed the pipe, as `head` does. I/O errors on a trace have another type,
/// so they never match.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
