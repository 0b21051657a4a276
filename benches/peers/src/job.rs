//! What the driver asks of a contender, and what it gets back.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

/// Every ring gets what aftertrace has by default.
pub const RING_BYTES: usize = 32 << 20;

/// Where the records go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// Memory that is overwritten, and saved once at the end.
    Ring,
    /// An output that is meant to get everything.
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Call,
    /// A call with two `u64` and a 16-byte string.
    Arguments,
    /// A `tracing` span with two `u64` fields.
    Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Trial {
    OneThread,
    TwoThreads,
    /// Each call is timed by itself.
    Singles,
    /// So few calls that a ring should hold them all.
    Short,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub mode: Mode,
    pub work: Work,
    pub trial: Trial,
    /// Which of the contender's set-ups, if it has several.
    pub variant: String,
}

/// What a contender's output holds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// The calls whose end is there.
    pub calls: u64,
    /// The room that they take; `None` if the contender has no format of its own.
    pub bytes: Option<u64>,
}

/// The files in `folder` with this ending.
pub fn files(folder: &str, ending: &str) -> Result<Vec<PathBuf>> {
    let paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(|path| path.extension().is_some_and(|found| found == ending)).collect())
}

/// The one file in `folder` with this ending.
pub fn only_file(folder: &str, ending: &str) -> Result<PathBuf> {
    match <[PathBuf; 1]>::try_from(files(folder, ending)?) {
        Ok([path]) => Ok(path),
        Err(paths) => bail!("expected one .{ending} file, found {}", paths.len()),
    }
}
