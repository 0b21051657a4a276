//! Opening a trace of any format.

use std::io;
use std::path::{Path, PathBuf};

use super::Format;
use crate::trace::{Error, Reader};

/// Opens the trace at `path`, whatever its format.
///
/// # Errors
/// As [`Input::open`].
pub fn open(path: impl AsRef<Path>) -> Result<Box<dyn Reader>, Error> {
    Input::new(path.as_ref()).open()
}

/// A trace to read, and what its file does not say.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Input {
    /// The file or folder.
    pub path: PathBuf,
    /// Its format, if that is not to be detected.
    pub format: Option<Format>,
    /// For XRay, the names file or instrumented binary, if it is not the names file beside the trace.
    pub names: Option<PathBuf>,
}

impl Input {
    /// The trace at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Input {
        Input { path: path.into(), format: None, names: None }
    }

    /// The format that was given; else the one that the content shows; else the one that the ending names.
    ///
    /// # Errors
    /// When the file cannot be read, or nothing tells its format.
    pub fn detect(&self) -> Result<Format, Error> {
        self.format.map_or_else(|| Format::of_path(&self.path), Ok).map_err(|error| io::Error::other(error).into())
    }

    /// Starts reading.
    ///
    /// # Errors
    /// When the file cannot be read, or does not start as its format does.
    pub fn open(&self) -> Result<Box<dyn Reader>, Error> {
        Err(io::Error::other(format!("this build cannot read {}", self.detect()?)).into())
    }
}
