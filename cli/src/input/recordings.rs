//! The recordings on this machine: running, killed and dumped.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aftertrace_core::store::{DumpKind, LiveReader, Places, Stem, dumps_in, live_files_in};
use anyhow::{Context, Result};

use crate::failure::Failure;
use crate::print::path_text;

pub const NO_RECORDING: &str =
    "no recording found: perhaps the program ran with AFTERTRACE=off, or never called aftertrace::init()";

pub struct StoredRecording {
    pub path: PathBuf,
    pub stem: Stem,
    pub state: RecordingState,
    /// When it was saved, or its process was last alive.
    pub time: SystemTime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordingState {
    Running,
    /// A dead process's live file that could not be turned into a dump.
    Dead,
    Dumped {
        kind: DumpKind,
        bytes: u64,
    },
}

/// The recordings in the folders that the environment variables name.
pub struct Recordings {
    pub places: Places,
    /// The newest first.
    pub all: Vec<StoredRecording>,
}

pub fn places() -> Result<Places> {
    Places::from_environment().context("there is no folder for dumps; set AFTERTRACE_DIR")
}

impl Recordings {
    /// Lists the `wanted` recordings, and first turns the live files of those whose processes are dead into dumps.
    pub fn find(wanted: impl Fn(&Stem) -> bool) -> Result<Recordings> {
        let (places, mut all) = (places()?, Vec::new());
        for (path, stem) in places.live.iter().flat_map(|folder| live_files_in(folder)).filter(|(_, it)| wanted(it)) {
            let Ok(file) = LiveReader::open(&path) else { continue };
            let state = if file.is_running() { RecordingState::Running } else { RecordingState::Dead };
            if state == RecordingState::Running || file.reap(&places.dumps, None).is_err() {
                all.push(StoredRecording { path, stem, state, time: file.last_alive() });
            }
        }
        all.extend(dumps_in(&places.dumps).into_iter().filter(|dump| wanted(&dump.stem)).map(|dump| {
            let state = RecordingState::Dumped { kind: dump.kind, bytes: dump.bytes };
            StoredRecording { path: dump.path, stem: dump.stem, state, time: dump.time }
        }));
        // Sort a process's ending after its other dumps, even if its last heartbeat is older than they are.
        let latest = |stem: &Stem| all.iter().filter(|it| it.stem == *stem).map(|it| it.time).max();
        let times: Vec<_> = all.iter().map(|it| if it.is_ending() { latest(&it.stem) } else { None }).collect();
        all.iter_mut().zip(times).for_each(|(it, time)| it.time = time.unwrap_or(it.time));
        all.sort_by_key(|it| Reverse((it.time, it.is_ending())));
        Ok(Recordings { places, all })
    }

    /// The newest running process if `running`, or else the newest ended one; failing that, the newest of any kind.
    pub fn newest(&self, running: bool) -> Result<PathBuf, Failure> {
        let found = self.all.iter().find(|it| (it.state == RecordingState::Running) == running).or(self.all.first());
        let nothing = || Failure::NotFound(format!("{} holds no trace; {NO_RECORDING}", path_text(&self.places.dumps)));
        found.map(|it| it.path.clone()).ok_or_else(nothing)
    }
}

impl StoredRecording {
    fn is_ending(&self) -> bool {
        match self.state {
            RecordingState::Running => false,
            RecordingState::Dead => true,
            RecordingState::Dumped { kind, .. } => kind.is_ending(),
        }
    }
}

/// The live file of the process `pid`; or if that has ended, its last dump.
pub fn of_pid(pid: u32) -> Result<PathBuf> {
    if let Some(path) = mapped_by(pid) {
        return Ok(path);
    }
    let hint = "for another user's process, run as that user or as root";
    let missing = |_| Failure::NotFound(format!("process {pid}: {NO_RECORDING}; {hint}"));
    Ok(Recordings::find(|stem| stem.pid == pid)?.newest(true).map_err(missing)?)
}

/// Finds the live file in the process's memory map, which works whatever its settings are, and across containers.
fn mapped_by(pid: u32) -> Option<PathBuf> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let mut shared =
        maps.lines().filter(|line| line.contains(" rw-s ")).filter_map(|line| Some(&line[line.find('/')?..]));
    let path = shared.find(|path| LiveReader::stem_of(Path::new(path)).is_some())?;
    let inside = PathBuf::from(format!("/proc/{pid}/root{path}"));
    let is_plain = same_file::is_same_file(&inside, path).unwrap_or(false);
    if is_plain { Some(path.into()) } else { inside.is_file().then_some(inside) }
}

/// The live file at `path`, if it is one and its process is running.
pub fn running_at(path: &Path) -> Option<LiveReader> {
    LiveReader::stem_of(path).and_then(|_| LiveReader::open(path).ok()).filter(LiveReader::is_running)
}
