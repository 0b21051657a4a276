//! Keeping one program's dumps and their drafts under the caps on their size and number.
//!
//! It takes no lock. Processes that prune at once rank the files alike, and so choose the same ones.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::draft::{self, draft_path, tag};
use super::dumps::Dump;
use super::listing::files_of;
use super::liveness;
use super::names::Stem;
use super::notice::{Notice, Say};

/// The most dumps that a program keeps. Each start looks at every one.
pub const MAX_DUMPS: usize = 250;
/// More files than this were left by version 0.1.0, or by hundreds of processes at once. Removing them can take minutes.
const FLOOD: usize = 1250;
/// How long a thread of the program spends on a flood.
const FLOOD_TIME: Duration = Duration::from_millis(500);
/// A dump that is dated further ahead than this was saved before the clock was set back.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// The caps on one program's files in one folder of dumps.
#[derive(Clone, Copy)]
pub(super) struct DumpCap<'a> {
    pub(super) folder: &'a Path,
    /// Where the program's live files are, which tell whose drafts are in use.
    pub(super) live_folder: Option<&'a Path>,
    pub(super) program: &'a str,
    pub(super) bytes: u64,
}

/// What is known of a draft's writer.
enum Writer {
    Running,
    Dead,
    /// The draft is empty or whole, and its writer may be dead or may come back to it.
    Unknown,
}

impl DumpCap<'_> {
    /// Removes dead processes' drafts, and then dumps until the rest is under the caps: the oldest first, and the
    /// fatal ones last. It never removes the newest ending, `spared`, or a draft that is being written.
    ///
    /// It gives up on a flood of files after [`FLOOD_TIME`], and then says `false`.
    pub(super) fn prune(&self, spared: Option<&Path>, say: Say<'_>) -> bool {
        let began = std::cell::OnceCell::new();
        self.prune_while(spared, &|| began.get_or_init(Instant::now).elapsed() < FLOOD_TIME, say)
    }

    /// As [`prune`](Self::prune), but it goes on with a flood for as long as `goes_on` says.
    pub(super) fn prune_while(&self, spared: Option<&Path>, goes_on: &dyn Fn() -> bool, say: Say<'_>) -> bool {
        let (mut dumps, mut doubtful, mut abandoned) = (Vec::new(), Vec::new(), Vec::new());
        let mut usage = Usage::default();
        for (name, entry) in files_of(self.folder, self.program) {
            if let Some(dump) = Dump::of_entry(&name, &entry).filter(|dump| dump.stem.program == self.program) {
                usage.add(dump.bytes);
                dumps.push(dump);
            } else if let Some((stem, tag)) = Stem::of_draft(&name).filter(|(stem, _)| stem.program == self.program) {
                let (path, Ok(found)) = (entry.path(), entry.metadata()) else { continue };
                match self.writer_of(&path, &stem, tag, &found) {
                    None => {}
                    // The live file is still there, so nothing is lost.
                    Some(Writer::Dead) if tag == tag::CONVERSION => drop(draft::remove_unlocked(&path)),
                    Some(Writer::Dead) => abandoned.push(path),
                    Some(Writer::Running) => usage.add(found.len()),
                    Some(Writer::Unknown) => {
                        usage.add(found.len());
                        doubtful.push((stem.started(), path, found.len()));
                    }
                }
            }
        }
        Notice::UnfinishedDumps(&abandoned).say_and_remove(say);
        if usage.bytes <= self.bytes && usage.files <= MAX_DUMPS {
            return true;
        }
        doubtful.sort_unstable();
        let drafts = doubtful.into_iter().map(|(_, path, bytes)| (path, bytes));
        let goes_on = || usage.files <= FLOOD || goes_on();
        self.evict(by_expendability(dumps, spared).chain(drafts), usage, &goes_on, say);
        goes_on()
    }

    /// Removes the first of `candidates` until `usage` is under the caps, or `goes_on` says `false`.
    fn evict(
        &self,
        candidates: impl Iterator<Item = (PathBuf, u64)>,
        mut usage: Usage,
        goes_on: &dyn Fn() -> bool,
        say: Say<'_>,
    ) {
        let (mut over_size, mut over_count) = (Vec::new(), Vec::new());
        for (path, bytes) in candidates {
            match usage {
                _ if usage.bytes > self.bytes && bytes > 0 => over_size.push((path, bytes)),
                _ if usage.files > MAX_DUMPS => over_count.push(path),
                _ => continue,
            }
            usage = Usage { bytes: usage.bytes.saturating_sub(bytes), files: usage.files - 1 };
        }
        // The largest go first, so that even an eviction that is cut short frees more than one process adds.
        over_size.sort_by_key(|&(_, bytes)| Reverse(bytes));
        let over_size: Vec<_> = over_size.into_iter().map(|(path, _)| path).collect();
        Notice::DumpsOverSize(&over_size).say_and_remove_while(goes_on, say);
        Notice::DumpsOverCount(&over_count, MAX_DUMPS).say_and_remove_while(goes_on, say);
    }

    /// `None` if `tag` is not one of a dump's draft.
    fn writer_of(&self, path: &Path, stem: &Stem, tag: &str, found: &Metadata) -> Option<Writer> {
        let is_old = tag == tag::OLD_FATAL || is_old_numbered(tag);
        let keeps_lock = [tag::FATAL, tag::CONVERSION].contains(&tag) || tag.starts_with(tag::NUMBERED);
        if !(is_old || keeps_lock || tag == tag::CAUGHT) {
            return None;
        }
        let is_owner_running = || self.live_folder.is_some_and(|folder| liveness::is_running_in(folder, stem));
        // A lock on an empty draft would be in the way of a writer that has only just created it.
        let is_locked = if found.len() == 0 { None } else { draft::is_locked(path) };
        Some(match is_locked {
            Some(true) => Writer::Running,
            Some(false) if keeps_lock => Writer::Dead,
            _ if is_owner_running() => Writer::Running,
            _ if draft::is_stale(found) => Writer::Dead,
            _ if found.len() == 0 || tag == tag::CAUGHT => Writer::Unknown,
            _ => Writer::Running,
        })
    }
}

/// Removes the drafts that the dead process `stem` may have held without a lock. It is for whoever is about to remove
/// its live file, which is the only proof of its death.
pub(super) fn remove_drafts_of(folder: &Path, stem: &Stem, say: Say<'_>) {
    let drafts = [tag::CAUGHT, tag::OLD_FATAL].map(|tag| draft_path(folder, stem, tag));
    Notice::UnfinishedDumps(&drafts.into_iter().filter(|path| path.is_file()).collect::<Vec<_>>()).say_and_remove(say);
}

#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u64,
    files: usize,
}

impl Usage {
    fn add(&mut self, bytes: u64) {
        *self = Usage { bytes: self.bytes.saturating_add(bytes), files: self.files + 1 };
    }
}

/// The paths and sizes of the dumps that may be removed, in the order in which they go.
fn by_expendability(mut dumps: Vec<Dump>, spared: Option<&Path>) -> impl Iterator<Item = (PathBuf, u64)> {
    // A file's time is coarse, and may be before its recording's start.
    let age = |dump: &Dump| (dump.time.max(dump.stem.started()), dump.stem.start);
    dumps.sort_unstable_by(|a, b| (age(a), a.path.as_os_str()).cmp(&(age(b), b.path.as_os_str())));
    let latest = SystemTime::now() + CLOCK_TOLERANCE;
    let newest_ending = dumps.iter().rposition(|dump| dump.kind.is_ending() && dump.time < latest);
    if let Some(newest) = newest_ending.or_else(|| dumps.iter().rposition(|dump| dump.kind.is_ending())) {
        dumps.remove(newest);
    }
    dumps.sort_by_key(|dump| dump.kind.is_fatal());
    dumps.into_iter().filter(move |dump| Some(&*dump.path) != spared).map(|dump| (dump.path, dump.bytes))
}

/// Version 0.1.0 numbered its drafts as `PID-N`.
fn is_old_numbered(tag: &str) -> bool {
    tag.split_once('-').is_some_and(|(pid, number)| pid.parse::<u32>().is_ok() && number.parse::<u64>().is_ok())
}
