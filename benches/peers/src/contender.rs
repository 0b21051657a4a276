//! The `main` that every contender shares.

use anyhow::{Result, bail};

use crate::job::{Found, Job, Mode};
use crate::timing::Timing;
use crate::usage;

/// A contender that has not ended by then is taken to hang.
const RECORD_SECONDS: u32 = 5;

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
