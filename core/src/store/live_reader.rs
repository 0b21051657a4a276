//! Another process's live file: reading it while that runs, and turning it into a dump once that is dead.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::dumps::{Draft, plain_files, prune};
use super::names::{DumpKind, Stem};
use crate::native::{cause_words, live};
use crate::outside_time;
use crate::ring::{Live, SCRATCH_WORDS};
use crate::sys::clock;
use crate::sys::memory::Mapping;
use crate::trace::Cause;
use crate::wire::live::at;
use crate::wire::status::{EndingBlock, cause};

/// The live files in `folder`, each with whose it is.
pub fn live_files_in(folder: &Path) -> Vec<(PathBuf, Stem)> {
    plain_files(folder).filter_map(|(_, path, _)| LiveReader::stem_of(&path).map(|stem| (path, stem))).collect()
}

/// A live file, opened from outside. Its process is never paused, and need not answer.
pub struct LiveReader {
    path: PathBuf,
    file: File,
    mapping: Mapping,
}

impl LiveReader {
    /// Whose live file `path` is, if it has the name of one.
    pub fn stem_of(path: &Path) -> Option<Stem> {
        Stem::parse(path.file_name()?.to_str()?.strip_suffix(".live")?)
    }

    /// Opens the live file at `path`.
    ///
    /// # Errors
    /// When it cannot be read, or is no live file.
    pub fn open(path: &Path) -> io::Result<LiveReader> {
        let file = File::open(path)?;
        let observed = LiveReader { path: path.to_owned(), mapping: Mapping::observed(&file)?, file };
        observed.live()?;
        Ok(observed)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn live(&self) -> io::Result<Live<'_>> {
        live::view(self.mapping.words()).map_err(io::Error::other)
    }

    /// Whether its process still holds it. Where locks do not tell, it counts as held.
    pub fn is_running(&self) -> bool {
        match self.file.try_lock_shared() {
            Ok(()) => false,
            Err(TryLockError::WouldBlock | TryLockError::Error(_)) => true,
        }
    }

    /// When its process last showed a sign of life.
    pub fn last_alive(&self) -> SystemTime {
        let beat = self.live().ok().and_then(|live| live.last_heartbeat());
        SystemTime::UNIX_EPOCH + Duration::from_nanos(beat.map_or(0, |beat| beat.unix_ns))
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
    pub fn dump(&self, folder: &Path) -> io::Result<PathBuf> {
        // The process numbers its own dumps from 1, so the time cannot be mistaken for one of those.
        let (stem, number) = (self.stem()?, clock::unix_ns() / 1_000_000);
        let draft = Draft::write(folder, &stem, None, |file| self.snapshot(file))?;
        let path = draft.publish(&stem.dump_name(DumpKind::Requested, Some(number)))?;
        if let cap @ 1.. = self.live()?.header()[at::DISK].load(Relaxed) {
            prune(folder, &stem.program, cap, Some(&path));
        }
        Ok(path)
    }

    /// Turns a dead process's file into a dump in `folder`, and frees its memory. `killer` is the signal that ended
    /// the process and a note on how that is known; an ending in the file counts for more.
    ///
    /// # Errors
    /// When the process is running, or the dump cannot be written; the live file then stays. Or, with
    /// [`io::ErrorKind::NotFound`], when the process has cleared up after itself since the file was opened.
    pub fn reap(&self, folder: &Path, killer: Option<(i32, &str)>) -> io::Result<PathBuf> {
        if self.is_running() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "its process is running"));
        }
        let (live, stem) = (self.live()?, self.stem()?);
        let stored = live.ending().map(|block| block[0].load(Relaxed));
        let name = stem.dump_name(DumpKind::of_ending(stored.unwrap_or(cause::UNRECORDED)), None);
        if !self.path.exists() {
            // Its process, or another reaper, has saved what there was to save.
            let saved = folder.join(name);
            return saved.metadata().map(|_| saved);
        }
        let killer = killer.filter(|_| stored.is_none());
        // Whoever knows the signal has just seen the process end, so open calls have their ages up to now.
        let now = killer.map(|_| outside_time::now(live));
        let ending = killer.map(|(signal, message)| {
            let (cause, details) = cause_words(Cause::Signal { signal, address: None });
            EndingBlock { cause, details, message, ticks: now.map(|now| now.ticks), ..EndingBlock::default() }
        });
        let draft = Draft::write(folder, &stem, None, |file| {
            live::save(live, now, ending.as_ref(), BufWriter::with_capacity(1 << 16, &*file))?;
            // The only other copy is about to go. A file system without times or syncing still has the dump.
            let _ = (file.set_modified(now.map_or_else(|| self.last_alive(), |_| SystemTime::now())), file.sync_data());
            Ok(())
        })?;
        // Two who reap at once write the same dump under the same name.
        let path = draft.publish(&name)?;
        let _may_be_gone = fs::remove_file(&self.path);
        Ok(path)
    }

    fn stem(&self) -> io::Result<Stem> {
        LiveReader::stem_of(&self.path).ok_or_else(|| io::Error::other("it does not have a live file's name"))
    }
}
