//! Running a contender's trials, each in a process of its own, and reading their outputs back.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use anyhow::Result;
use peers::job::{Found, Trial};
use peers::timing::{self, Timing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::lineup::Entry;
use crate::places::{Places, read_json};

/// Every trial is run this many times, with the other contenders' in between.
pub const PASSES: u32 = 3;

/// One run of a trial. A contender's failure is a result too.
#[derive(Serialize, Deserialize)]
pub struct Run {
    pub trial: Trial,
    pub pair_ns: f64,
    pub timing: Result<Timing, String>,
    /// `None` until the output has been read.
    pub found: Option<Result<Found, String>>,
}

fn run_name(entry: &Entry, trial: Trial, pass: u32) -> String {
    format!("{}.{trial:?}.{pass}", entry.id())
}

/// Times an entry's trials, and leaves their outputs for [`read_back`].
pub fn record(places: &Places, entry: &Entry, pass: u32) -> Result<()> {
    let pair_ns = timing::pair_ns();
    for &trial in entry.trials() {
        let name = run_name(entry, trial, pass);
        let folder = places.fresh(&name)?;
        places
            .save(&name, &Run { trial, pair_ns, timing: step(places, entry, trial, &name, "record")?, found: None })?;
        if trial == Trial::Singles {
            std::fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

/// Counts what is in an entry's outputs, and removes them.
pub fn read_back(places: &Places, entry: &Entry, pass: u32) -> Result<()> {
    for &trial in entry.trials() {
        let name = run_name(entry, trial, pass);
        let folder = places.scratch.join(&name);
        let Some(mut run) = places.load::<Run>(&name)?.filter(|_| folder.exists()) else { continue };
        if run.timing.is_ok() {
            run.found = Some(step(places, entry, trial, &name, "read")?);
            places.save(&name, &run)?;
        }
        std::fs::remove_dir_all(folder)?;
    }
    Ok(())
}

/// All of an entry's results so far.
pub fn runs(places: &Places, entry: &Entry) -> Result<Vec<Run>> {
    let names = (1..=PASSES).flat_map(|pass| entry.trials().iter().map(move |&trial| run_name(entry, trial, pass)));
    names.filter_map(|name| places.load(&name).transpose()).collect()
}

fn step<T: DeserializeOwned>(
    places: &Places,
    entry: &Entry,
    trial: Trial,
    name: &str,
    step: &str,
) -> Result<Result<T, String>> {
    let answer = places.scratch.join(format!("{name}.answer"));
    let mut command = places.command(entry.program);
    command.arg(step).arg(serde_json::to_string(&entry.job(trial))?).arg(&answer);
    let output = command.current_dir(places.scratch.join(name)).stdout(Stdio::null()).output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = said.lines().filter(|line| !line.is_empty()).take(2).collect();
        let problem = match output.status.signal() {
            Some(libc::SIGALRM) => "it hung, and was stopped".to_owned(),
            _ => format!("`{step}` ended with {}. {}", output.status, lines.join(" ")),
        };
        eprintln!("{name}: {problem}");
        return Ok(Err(problem));
    }
    let value = read_json(&answer)?;
    std::fs::remove_file(answer)?;
    Ok(Ok(value))
}
