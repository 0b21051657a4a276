//! The live files that a program's dead processes have left, and which of them are beyond the cap.
//!
//! Processes that die together leave more than the cap, and all of it is worth saving. So the first start that finds a
//! file marks it, and the file is exempt for as long as that process runs and can turn it into a dump.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::draft::{self, tag};
use super::listing::files_of;
use super::liveness::{self, Header};
use super::names::Stem;
use crate::sys::filesystem;
use crate::wire::live::{MAGIC, at, flag};

/// The most dead files that a start keeps, however small they are.
pub const MAX_DEAD_FILES: usize = 64;

/// The live file of a process that has died.
pub(super) struct DeadFile {
    pub(super) path: PathBuf,
    pub(super) stem: Stem,
    /// The memory that it takes.
    pub(super) bytes: u64,
    last_alive: SystemTime,
    mark: Mark,
}

#[derive(Clone)]
enum Mark {
    /// No start has seen it dead.
    Unseen,
    /// This process was the first to see it, among so many files.
    FoundBy(Stem, usize),
    /// It has no room for a mark, or cannot be written.
    Impossible,
}

/// The dead files of `program` in `folder`, the newest first. On the way it removes those that hold no recording.
pub(super) fn find(folder: &Path, program: &str) -> Vec<DeadFile> {
    let (mut dead, mut empty_drafts) = (Vec::new(), Vec::new());
    for (name, entry) in files_of(folder, program) {
        if let Some(stem) = Stem::of_live_file(&name).filter(|stem| stem.program == program) {
            dead.extend(DeadFile::at(entry.path(), stem));
        } else if let Some((stem, tag::LIVE)) = Stem::of_draft(&name).filter(|(stem, _)| stem.program == program) {
            match entry.metadata() {
                Ok(found) if found.len() > 0 || draft::is_stale(&found) => drop(draft::remove_unlocked(&entry.path())),
                _ => empty_drafts.push((Reverse(stem.started()), entry.path())),
            }
        }
    }
    // The creator of an empty draft may be about to lock it.
    empty_drafts.sort_unstable();
    for (_, path) in empty_drafts.iter().skip(MAX_DEAD_FILES) {
        draft::remove_unlocked(path);
    }
    dead.sort_unstable_by_key(|file| Reverse((file.last_alive, file.stem.start, file.stem.pid)));
    dead
}

impl DeadFile {
    /// `None` if the file is a running process's, is not ours, or held nothing and has been removed.
    fn at(path: PathBuf, stem: Stem) -> Option<DeadFile> {
        let file = File::open(&path).ok().filter(|file| !liveness::is_running(file, &path, Some(&stem)))?;
        let (header, found) = (Header::read(&file).ok()?, file.metadata().ok()?);
        if found.len() > 0 && header.word(at::MAGIC).to_le_bytes() != MAGIC {
            return None;
        }
        if found.len() == 0 || header.word(at::FLAGS) & flag::DISCARDED != 0 {
            let _may_be_gone = fs::remove_file(&path);
            return None;
        }
        // A process that ends well removes its file, and only then gives up the lock.
        if !filesystem::is_named(&file, &path) {
            return None;
        }
        let mark = match [0, 1, 2].map(|index| header.word(at::FOUND_BY + index)) {
            _ if found.len() < 8 * at::STATUS as u64 => Mark::Impossible,
            [_, _, 0] => Mark::Unseen,
            [pid, start, files] => Mark::FoundBy(Stem { pid: pid as u32, start, ..stem.clone() }, files as usize),
        };
        let (bytes, last_alive) = (filesystem::allocated_bytes(&found).min(found.len()), header.last_alive(&stem));
        Some(DeadFile { path, stem, bytes, last_alive, mark })
    }

    fn write_mark(&self, finder: &Stem, files: usize) -> io::Result<()> {
        let mut file = File::options().write(true).open(&self.path)?;
        file.seek(SeekFrom::Start(8 * at::FOUND_BY as u64))?;
        file.write_all([finder.pid.into(), finder.start, files as u64].map(u64::to_ne_bytes).as_flattened())
    }
}

/// Marks the files that no start has seen as found by `finder`, and says of each file whether it is exempt from the cap.
///
/// The processes behind the files of one mark all ran at one time. Exempt are those that `finder` marks, and as many
/// others as the largest mark of a running process has; so, at most twice as many as have ever run at once.
pub(super) fn mark(folder: &Path, dead: &[DeadFile], finder: &Stem) -> Vec<bool> {
    let unseen = dead.iter().filter(|file| matches!(file.mark, Mark::Unseen)).count();
    let awaited = |file: &DeadFile| match &file.mark {
        Mark::FoundBy(finder, files) if liveness::is_running_in(folder, finder) => Some(*files),
        _ => None,
    };
    let awaited: Vec<_> = dead.iter().map(awaited).collect();
    let mut places = 0..awaited.iter().flatten().copied().max().unwrap_or(0);
    let is_exempt = |(file, awaited): (&DeadFile, Option<usize>)| match file.mark {
        Mark::Unseen => file.write_mark(finder, unseen).is_ok(),
        _ => awaited.is_some() && places.next().is_some(),
    };
    dead.iter().zip(awaited).map(is_exempt).collect()
}

/// Splits `dead` into the files that stay and those that go. Those that stay take twice the `memory` cap at most, which
/// leaves one cap for the process that is starting. The newest and the `exempt` stay in any case.
pub(super) fn split_at_cap(dead: Vec<DeadFile>, exempt: &[bool], memory: u64) -> (Vec<DeadFile>, Vec<DeadFile>) {
    let must_stay = |index: usize| index == 0 || exempt.get(index) == Some(&true);
    let sure = || dead.iter().enumerate().filter(|&(index, _)| must_stay(index));
    let (mut bytes, mut files) = (sure().fold(0, |sum: u64, (_, file)| sum.saturating_add(file.bytes)), sure().count());
    let (mut staying, mut going) = (Vec::new(), Vec::new());
    for (index, file) in dead.into_iter().enumerate() {
        if !must_stay(index) {
            (bytes, files) = (bytes.saturating_add(file.bytes), files + 1);
        }
        let fits = bytes <= memory.saturating_mul(2) && files <= MAX_DEAD_FILES;
        if must_stay(index) || fits { staying.push(file) } else { going.push(file) }
    }
    (staying, going)
}
