//! Another process's live file: reading it while that runs, and turning it into a dump once that is dead.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::draft::{Draft, tag};
use super::dump_cap::{DumpCap, remove_drafts_of};
use super::listing::files_of;
use super::liveness;
use super::names::{DumpKind, Stem};
use super::notice::Say;
use crate::native::{cause_words, live};
use crate::outside_time;
use crate::ring::{Live, SCRATCH_WORDS};
use crate::sys::clock;
use crate::sys::memory::Mapping;
use crate::trace::Cause;
use crate::wire::live::{at, flag};
use crate::wire::status::{EndingBlock, cause};

/// How long a command waits for another process that is converting the same file.
const PATIENCE: Duration = Duration::from_secs(10);

/// The live files in `folder`, each with whose it is.
pub fn live_files_in(folder: &Path) -> Vec<(PathBuf, Stem)> {
    files_of(folder, "").filter_map(|(name, entry)| Some((entry.path(), Stem::of_live_file(&name)?))).collect()
}

/// A live file, opened from outside. Its process is never paused, and need not answer.
pub struct LiveReader {
    path: PathBuf,
    /// `None` if the file does not have a live file's name.
    stem: Option<Stem>,
    file: File,
    mapping: Mapping,
}

/// How a dead process's file is turned into a dump.
#[derive(Clone, Copy)]
pub(super) struct Conversion<'a> {
    /// As in [`LiveReader::reap`].
    pub(super) killer: Option<(i32, &'a str)>,
    /// How long to wait for another process that is converting the file.
    pub(super) patience: Duration,
    /// Is asked before each write. The conversion fails when it says `false`.
    pub(super) goes_on: &'a dyn Fn() -> bool,
}

impl LiveReader {
    /// Whose live file `path` is, if it has the name of one, or is a link in `/proc` to one that has been removed.
    pub fn stem_of(path: &Path) -> Option<Stem> {
        let of = |path: &Path| Stem::of_live_file(path.file_name()?.to_str()?.trim_end_matches(" (deleted)"));
        of(path).or_else(|| of(&path.read_link().ok().filter(|_| path.starts_with("/proc"))?))
    }

    /// Opens the live file at `path`.
    ///
    /// # Errors
    /// When it cannot be read, or is no live file.
    pub fn open(path: &Path) -> io::Result<LiveReader> {
        let (file, stem) = (File::open(path)?, LiveReader::stem_of(path));
        let reader = LiveReader { path: path.to_owned(), stem, mapping: Mapping::observed(&file)?, file };
        reader.live()?;
        Ok(reader)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn live(&self) -> io::Result<Live<'_>> {
        live::view(self.mapping.words()).map_err(io::Error::other)
    }

    /// Whether its process is running. Where nothing tells, it counts as running.
    pub fn is_running(&self) -> bool {
        liveness::is_running(&self.file, &self.path, self.stem.as_ref())
    }

    /// Whether its process has ended the recording, and needs no dump made of it.
    pub fn is_discarded(&self) -> bool {
        self.live().is_ok_and(|live| live.header()[at::FLAGS].load(Relaxed) & flag::DISCARDED != 0)
    }

    /// When its process last showed a sign of life.
    pub fn last_alive(&self) -> SystemTime {
        match self.live().ok().and_then(|live| live.last_heartbeat()) {
            Some(beat) => SystemTime::UNIX_EPOCH + Duration::from_nanos(beat.unix_ns),
            None => self.stem.as_ref().map_or(SystemTime::UNIX_EPOCH, Stem::started),
        }
    }

    /// Writes the rings of a running process, as they are now, as a native file.
    ///
    /// # Errors
    /// When `out` fails.
    pub fn snapshot(&self, out: &mut dyn Write) -> io::Result<()> {
        let now = outside_time::now(self.live()?);
        let running = EndingBlock { cause: cause::RUNNING, ticks: Some(now.ticks), ..EndingBlock::default() };
        live::save_quickly(self.live()?, Some(now), Some(&running), &mut vec![[0; 8]; SCRATCH_WORDS], out, u64::MAX)
    }

    /// Saves a [`snapshot`](Self::snapshot) among the dumps in `folder`, and removes older ones beyond the program's cap.
    ///
    /// # Errors
    /// When it cannot be written.
    pub fn dump(&self, folder: &Path, say: Say<'_>) -> io::Result<PathBuf> {
        // The process numbers its own dumps from 1, so the time cannot be mistaken for one of those.
        let (stem, number) = (self.stem()?, clock::unix_ns() / 1_000_000);
        let draft = Draft::write(folder, stem, None, |file| self.snapshot(file))?;
        let path = draft.publish(&stem.dump_name(DumpKind::Requested, Some(number)))?;
        self.prune(folder, &path, say)?;
        Ok(path)
    }

    /// Turns a dead process's file into a dump in `folder`, frees its memory, and removes older dumps beyond the
    /// program's cap. `killer` is the signal that ended the process and a note on how that is known; an ending in the
    /// file counts for more.
    ///
    /// # Errors
    /// When the process is running, or the dump cannot be written; the live file then stays. Or, with
    /// [`io::ErrorKind::NotFound`], when the process has cleared up after itself and left no dump.
    pub fn reap(&self, folder: &Path, killer: Option<(i32, &str)>, say: Say<'_>) -> io::Result<PathBuf> {
        let path = self.convert(folder, Conversion { killer, patience: PATIENCE, goes_on: &|| true }, say)?;
        self.prune(folder, &path, say)?;
        Ok(path)
    }

    /// As [`reap`](Self::reap), without the pruning. It fails with [`io::ErrorKind::ResourceBusy`] if the owner, or
    /// another process that is converting the file, is still at it.
    pub(super) fn convert(&self, folder: &Path, conversion: Conversion<'_>, say: Say<'_>) -> io::Result<PathBuf> {
        if self.is_running() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "its process is running"));
        }
        let stored = self.live()?.ending().map(|block| block[0].load(Relaxed));
        let (stem, began) = (self.stem()?, Instant::now());
        let name = stem.dump_name(DumpKind::of_ending(stored.unwrap_or(cause::UNRECORDED)), None);
        let path = folder.join(&name);
        // Its process, or another that converted it, may have saved all that there was to save.
        let is_done = || path.exists() || !self.path.exists() || self.is_discarded();
        let fill = |file: &mut File| {
            if is_done() { Err(io::ErrorKind::AlreadyExists.into()) } else { self.write_dump(file, conversion) }
        };
        while !is_done() {
            match Draft::write(folder, stem, Some(tag::CONVERSION), fill).and_then(|draft| draft.publish(&name)) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy && began.elapsed() < conversion.patience => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) if !is_done() => return Err(error),
                _ => break,
            }
        }
        remove_drafts_of(folder, stem, say);
        let _may_be_gone = fs::remove_file(&self.path);
        path.metadata().map(|_| path)
    }

    fn write_dump(&self, file: &File, conversion: Conversion<'_>) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        crate::sys::holes::cover(&self.mapping, &self.file);
        let live = self.live()?;
        #[cfg(target_os = "linux")]
        super::oom_counter::read_after_death(live, crate::sys::boot_id());
        let killer = conversion.killer.filter(|_| live.ending().is_none());
        // Whoever knows the signal has just seen the process end, so open calls have their ages up to now.
        let now = killer.map(|_| outside_time::now(live));
        let ending = killer.map(|(signal, message)| {
            let (cause, details) = cause_words(Cause::Signal { signal, address: None });
            EndingBlock { cause, details, message, ticks: now.map(|now| now.ticks), ..EndingBlock::default() }
        });
        let out = Stoppable { out: BufWriter::with_capacity(1 << 16, file), goes_on: conversion.goes_on };
        live::save(live, now, ending.as_ref(), out)?;
        // The only other copy is about to go. A file system without times or syncing still has the dump.
        let _ = (file.set_modified(now.map_or_else(|| self.last_alive(), |_| SystemTime::now())), file.sync_data());
        Ok(())
    }

    /// Applies the cap that the file's owner stated.
    fn prune(&self, folder: &Path, spared: &Path, say: Say<'_>) -> io::Result<()> {
        if let bytes @ 1.. = self.live()?.header()[at::DISK].load(Relaxed) {
            let (live_folder, program) = (self.path.parent(), &self.stem()?.program);
            DumpCap { folder, live_folder, program, bytes }.prune(Some(spared), say);
        }
        Ok(())
    }

    fn stem(&self) -> io::Result<&Stem> {
        self.stem.as_ref().ok_or_else(|| io::Error::other("it does not have a live file's name"))
    }
}

/// A writer that fails once `goes_on` says `false`.
struct Stoppable<'a, W> {
    out: W,
    goes_on: &'a dyn Fn() -> bool,
}

impl<W: Write> Write for Stoppable<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.goes_on)() { self.out.write(bytes) } else { Err(io::Error::other("the conversion was stopped")) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
