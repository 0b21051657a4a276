//! What the driver asks of a contender, and what it gets back.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::timing::Timing;
use crate::usage;

/// Every ring gets what aftertrace has by default.
pub const RING_BYTES: usize = 32 << 20;

/// A contender that has not ended by then is taken to hang.
const RECORD_SECONDS: u32 = 5;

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

/// A contender's `main`. Its arguments are `record` or `read`, the job, and the file for the answer.
///
/// `record` leaves its output in the current folder, where another process then calls `read_back`.
pub fn serve(record: fn(&Job) -> Result<Timing>, read_back: fn(&Job) -> Result<Found>) -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [step, job, answer] = &arguments[..] else { bail!("this program is started by `peers`") };
    let job: Job = serde_json::from_str(job)?;
    let json = if step == "read" {
        serde_json::to_string(&read_back(&job)?)?
    } else {
        // SAFETY: it has no preconditions.
        unsafe { libc::alarm(RECORD_SECONDS) };
        let mut timing = record(&job)?;
        // Draining a stream is part of its cost. Saving a ring is not: that happens once, after a fault.
        if job.mode == Mode::Stream {
            timing.usage = usage::of_this_process();
        }
        serde_json::to_string(&timing)?
    };
    Ok(std::fs::write(answer, json)?)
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
