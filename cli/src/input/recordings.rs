//! The recordings on this machine: running, killed and dumped.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use aftertrace_core::store::{Dump, DumpKind, LiveReader, Notice, Places, Stem, dumps_in, live_files_in};
use anyhow::{Context, Result};

use crate::failure::Failure;
use crate::print::path_text;

pub const NO_RECORDING: &str = "no recording found: a program that exits with status 0 leaves none, unless \
    AFTERTRACE_DUMP_AT_EXIT=always; nor does one that ran with AFTERTRACE=off, or never called aftertrace::init()";

/// A recording may have gone on for this long after its last heartbeat, or after the time of its file.
const TIME_TOLERANCE: Duration = Duration::from_secs(1);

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

/// Tells the user what the store has done.
pub fn say(notice: Notice<'_>) {
    let _may_be_closed = writeln!(std::io::stderr(), "aftertrace: {notice}");
}

impl Recordings {
    /// Lists the `wanted` recordings, and first turns the live files of those whose processes are dead into dumps.
    pub fn find(wanted: impl Fn(&Stem) -> bool) -> Result<Recordings> {
        let (places, mut all) = (places()?, Vec::new());
        for (path, stem) in places.live.iter().flat_map(|folder| live_files_in(folder)).filter(|(_, it)| wanted(it)) {
            let Ok(file) = LiveReader::open(&path) else { continue };
            let state = if file.is_running() { RecordingState::Running } else { RecordingState::Dead };
            let stays = state == RecordingState::Running || file.reap(&places.dumps, None, &say).is_err();
            if stays && !file.is_discarded() && path.exists() {
                all.push(StoredRecording { path, stem, state, time: file.last_alive() });
            }
        }
        let dumps = [&places.dumps].into_iter().chain(&places.other_dumps).flat_map(|folder| dumps_in(folder));
        all.extend(dumps.filter(|dump| wanted(&dump.stem)).map(StoredRecording::from));
        Ok(Recordings { places, all: newest_first(all) })
    }

    /// The newest running process if `running`, or else the newest ended one; failing that, the newest of any kind.
    pub fn newest(&self, running: bool) -> Result<&StoredRecording, Failure> {
        let found = self.all.iter().find(|it| (it.state == RecordingState::Running) == running).or(self.all.first());
        let nothing = || Failure::NotFound(format!("{} holds no trace; {NO_RECORDING}", path_text(&self.places.dumps)));
        found.ok_or_else(nothing)
    }
}

fn newest_first(mut all: Vec<StoredRecording>) -> Vec<StoredRecording> {
    // Sort a process's ending after its other dumps, even if its last heartbeat is older than they are.
    let mut latest: HashMap<&Stem, SystemTime> = HashMap::new();
    for it in &all {
        latest.entry(&it.stem).and_modify(|time| *time = it.time.max(*time)).or_insert(it.time);
    }
    let times: Vec<_> = all.iter().map(|it| if it.is_ending() { latest[&it.stem] } else { it.time }).collect();
    all.iter_mut().zip(times).for_each(|(it, time)| it.time = time);
    all.sort_by_key(|it| Reverse((it.time, it.is_ending())));
    all
}

/// The dump at `path`, and the newest file beside it of each other recording that its process made.
pub fn with_others_in_its_folder(path: PathBuf) -> Vec<PathBuf> {
    let dumps = path.parent().map(dumps_in).unwrap_or_default();
    let all = newest_first(dumps.into_iter().map(StoredRecording::from).collect());
    all.iter().find(|it| it.path == path).map_or(vec![path], |found| found.with_others_of_its_process(&all))
}

impl From<Dump> for StoredRecording {
    fn from(Dump { path, stem, kind, bytes, time }: Dump) -> StoredRecording {
        StoredRecording { path, stem, state: RecordingState::Dumped { kind, bytes }, time }
    }
}

impl StoredRecording {
    /// Its file, and the first in `all` of each other recording that its process made. A program and its plugins each
    /// have their own.
    pub fn with_others_of_its_process(&self, all: &[StoredRecording]) -> Vec<PathBuf> {
        let saw_start = |one: &Self, other: &Self| {
            other.stem.started().duration_since(one.time).unwrap_or_default() < TIME_TOLERANCE
        };
        let mut seen = HashSet::from([&self.stem]);
        let others = all.iter().filter(|it| it.stem.may_share_process(&self.stem) && seen.insert(&it.stem));
        let others = others.filter(|it| saw_start(it, self) && saw_start(self, it));
        [self].into_iter().chain(others).map(|it| it.path.clone()).collect()
    }

    /// Whether it is of how its process ended.
    pub fn is_ending(&self) -> bool {
        match self.state {
            RecordingState::Running => false,
            RecordingState::Dead => true,
            RecordingState::Dumped { kind, .. } => kind.is_ending(),
        }
    }
}

/// The live files in `folder`, which are left as they are.
pub fn live_recordings_in(folder: &Path) -> impl Iterator<Item = StoredRecording> {
    live_files_in(folder).into_iter().filter_map(|(path, stem)| {
        let file = LiveReader::open(&path).ok().filter(|file| !file.is_discarded())?;
        let state = if file.is_running() { RecordingState::Running } else { RecordingState::Dead };
        Some(StoredRecording { path, stem, state, time: file.last_alive() })
    })
}

/// The live file at `path`, if it is one and its process is running.
pub fn running_at(path: &Path) -> Option<LiveReader> {
    LiveReader::stem_of(path).and_then(|_| LiveReader::open(path).ok()).filter(LiveReader::is_running)
}
