//! Why a trace could not be read or copied.

use std::{fmt, io};

/// Why a trace could not be read or copied.
///
/// Damage that a reader can skip is not an error: it is listed in the [`Catalog`](super::Catalog).
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// The system refused a read or a write.
    Io(io::Error),
    /// The bytes are not what the format allows.
    Invalid {
        /// The format's name.
        format: &'static str,
        /// Where in the file, in bytes.
        offset: u64,
        /// What is wrong there.
        problem: String,
    },
}

impl Error {
    /// The bytes at `offset` are not what `format` allows.
    pub fn invalid(format: &'static str, offset: u64, problem: impl Into<String>) -> Error {
        Error::Invalid { format, offset, problem: problem.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Io(error) => error.fmt(f),
            Error::Invalid { format, offset, problem } => {
                write!(f, "not a valid {format} trace at byte {offset}: {problem}")
            }
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}
