//! Finding the recordings of the process that has a given pid.

use std::fs;
use std::path::{Path, PathBuf};

use aftertrace_core::store::{LiveReader, Stem};
use aftertrace_core::trace::Printable;
use anyhow::{Result, bail};

use super::recordings::{NO_RECORDING, RecordingState, Recordings, StoredRecording};
use crate::failure::Failure;
use crate::print::path_text;

/// What `/proc` adds to the path of a file that has been removed.
const REMOVED: &str = " (deleted)";

/// The live files of the process `pid`; or if that has ended, its last dumps. There is at least one.
pub fn recordings_of(pid: u32) -> Result<Vec<PathBuf>> {
    let removed = match mapped_by(pid) {
        Ok(mapped) if !mapped.is_empty() => return Ok(mapped),
        unusable => unusable.err(),
    };
    let recordings = Recordings::find(|stem| stem.pid == pid)?;
    // A process that has called `shutdown` has removed its live file itself, and may have left a dump.
    if let Some(failure) = removed.filter(|_| !recordings.all.first().is_some_and(StoredRecording::is_ending)) {
        bail!(failure);
    }
    let hint = "for another user's process, run as that user or as root";
    let newest =
        recordings.newest(true).map_err(|_| Failure::NotFound(format!("process {pid}: {NO_RECORDING}; {hint}")))?;
    if let Some(process) =
        Process::with(pid).filter(|it| newest.state != RecordingState::Running && !it.made(&newest.stem))
    {
        let (program, earlier, path) = (Printable(&process.program), &newest.stem.program, path_text(&newest.path));
        bail!(Failure::NotFound(format!(
            "pid {pid} was reused: it is now {program}, with no live file to read. \
             An earlier process with that pid, {earlier}, left {path}"
        )));
    }
    Ok(newest.with_others_of_its_process(&recordings.all))
}

/// Finds live files in the process's memory map, which works whatever its settings are, and across containers.
fn mapped_by(pid: u32) -> Result<Vec<PathBuf>, Failure> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let shared = maps.lines().filter(|line| line.contains(" rw-s "));
    let mut found: Vec<_> = shared
        .filter_map(|line| {
            let (addresses, path) = (line.split_once(' ')?.0, &line[line.find('/')?..]);
            Some((LiveReader::stem_of(Path::new(path))?.start, addresses, path))
        })
        .collect();
    found.sort_unstable();
    found.dedup_by_key(|&mut (start, ..)| start);
    let mut paths = Vec::new();
    for (_, addresses, path) in found {
        let inside = PathBuf::from(format!("/proc/{pid}/root{path}"));
        if let Some(path) = path.strip_suffix(REMOVED) {
            paths.push(removed_file(pid, addresses, Path::new(path))?);
        } else if same_file::is_same_file(&inside, path).unwrap_or(false) {
            paths.push(path.into());
        } else if inside.is_file() {
            paths.push(inside);
        }
    }
    // A process keeps its mapping after it has ended its recording.
    paths.retain(|path| !LiveReader::open(path).is_ok_and(|file| file.is_discarded()));
    Ok(paths)
}

/// A way to the file that the process has mapped at `addresses`, and that is no longer at `path`.
fn removed_file(pid: u32, addresses: &str, path: &Path) -> Result<PathBuf, Failure> {
    let link = PathBuf::from(format!("/proc/{pid}/map_files/{addresses}"));
    fs::File::open(&link).map(|_| link).map_err(|_| {
        let cause = "by a cleaner of temporary files, by hand, or by aftertrace::shutdown()";
        let path = path_text(path);
        Failure::NotFound(format!(
            "the live file of process {pid}, {path}, was removed, {cause}; only root can read it"
        ))
    })
}

/// A process that is running now.
struct Process {
    program: String,
    /// `program` is the binary's name, and not the first 15 bytes of it that anyone may read.
    is_name_exact: bool,
    /// How long it has been running, in seconds.
    age: f64,
}

impl Process {
    /// `None` if no process has `pid`, or it has ended and waits for its parent.
    fn with(pid: u32) -> Option<Process> {
        // Linux counts these ticks a second on all common processors.
        const TICKS: f64 = 100.0;
        let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
        let (name, rest) =
            stat.split_once('(')?.1.rsplit_once(") ").filter(|(_, rest)| !rest.starts_with(['Z', 'X']))?;
        let started: f64 = rest.split(' ').nth(19)?.parse().ok()?;
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        let binary = fs::read_link(format!("/proc/{pid}/exe")).ok();
        let exact = binary.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        let program = exact.as_deref().unwrap_or(name).trim_end_matches(REMOVED).to_owned();
        Some(Process { program, is_name_exact: exact.is_some(), age: uptime - started / TICKS })
    }

    /// Whether it is the same program as that of `stem`, and was already running when that began to record.
    fn made(&self, stem: &Stem) -> bool {
        const TOLERANCE_SECONDS: f64 = 0.1;
        let own = Stem::new(&self.program, 0, 0).program;
        let is_same_program = if self.is_name_exact { stem.program == own } else { stem.program.starts_with(&own) };
        is_same_program && stem.started().elapsed().unwrap_or_default().as_secs_f64() < self.age + TOLERANCE_SECONDS
    }
}
