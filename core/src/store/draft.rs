//! Files under a hidden name, which get their real one only when they are whole.
//!
//! A writer locks its draft before the first byte, so a draft that has bytes and no lock is a dead process's. Whoever
//! removes another's draft holds its lock meanwhile, so a name that was given anew is never removed by mistake.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::names::Stem;
use crate::files;
use crate::sys::filesystem;

/// Where no lock tells, a draft that has not changed for this long is a dead process's.
const STALE_AFTER: Duration = Duration::from_secs(600);

/// The word in a draft's name that says what it is for.
pub mod tag {
    /// A live file.
    pub const LIVE: &str = "live";
    /// The dump that a signal handler writes.
    pub const FATAL: &str = "fatal";
    /// The dump of a panic that may yet be caught. It waits for that without its lock.
    pub const CAUGHT: &str = "caught";
    /// A dead process's dump. There is one such name, so its lock keeps two processes from converting one file.
    pub const CONVERSION: &str = "convert";
    /// The start of every other dump's tag.
    pub const NUMBERED: &str = "dump-";
    /// What version 0.1.0, which locks no dump's draft, has for [`FATAL`].
    pub const OLD_FATAL: &str = "crash";
}

/// The hidden name of a file that is not finished.
pub fn draft_path(folder: &Path, stem: &Stem, tag: &str) -> PathBuf {
    folder.join(format!(".{stem}.{tag}.part"))
}

/// A file that has no public name yet. Dropping it removes it.
pub struct Draft {
    path: PathBuf,
    /// The descriptor that holds the lock.
    file: Option<File>,
}

impl Draft {
    /// Creates the folder if need be, and lets `fill` write the dump. `tag` is for a draft that must be found again.
    ///
    /// # Errors
    /// When `fill` or the filesystem fails; with [`io::ErrorKind::ResourceBusy`], when another has the same draft.
    pub fn write(
        folder: &Path,
        stem: &Stem,
        tag: Option<&str>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Draft> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let numbered = || format!("{}{}-{}", tag::NUMBERED, std::process::id(), DRAFTS.fetch_add(1, Relaxed));
        files::create_folder(folder)?;
        let (mut draft, mut file) = Draft::create(draft_path(folder, stem, &tag.map_or_else(numbered, str::to_owned)))?;
        let filled = fill(&mut file);
        // The program may close any descriptor, so none is kept for as long as a panic is undecided.
        draft.file = (tag != Some(tag::CAUGHT)).then_some(file);
        filled.map(|()| draft)
    }

    /// Creates an empty draft, in place of a dead process's if there is one. The file holds its lock.
    pub(super) fn create(path: PathBuf) -> io::Result<(Draft, File)> {
        let busy = || io::Error::new(io::ErrorKind::ResourceBusy, "another process is writing the same file");
        let open = || files::private().read(true).create_new(true).open(&path);
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists;
        let opened =
            open().or_else(|error| if is_taken(&error) && remove_unlocked(&path) { open() } else { Err(error) });
        let file = opened.map_err(|error| if is_taken(&error) { busy() } else { error })?;
        // A filesystem without locks can still hold dumps.
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !filesystem::is_named(&file, &path) {
            return Err(busy());
        }
        Ok((Draft { path, file: None }, file))
    }

    /// Takes back a dump that has been published, to rename or remove it.
    pub fn adopt(path: PathBuf) -> Draft {
        Draft { path, file: None }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Gives it a name in its folder.
    pub fn publish(mut self, name: &str) -> io::Result<PathBuf> {
        let path = self.path.with_file_name(name);
        fs::rename(&self.path, &path)?;
        self.path.clear();
        Ok(path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.path.as_os_str().is_empty() {
            let _may_be_gone = fs::remove_file(&self.path);
        }
    }
}

/// Whether a process holds the lock of the file at `path`; `None` if the file is gone, or locks do not tell.
pub(super) fn is_locked(path: &Path) -> Option<bool> {
    let file = File::open(path).ok()?;
    match file.try_lock_shared() {
        // A writer that has just published its draft has unlocked it too.
        Ok(()) => filesystem::is_named(&file, path).then_some(false),
        Err(TryLockError::WouldBlock) => Some(true),
        Err(TryLockError::Error(_)) => None,
    }
}

/// Removes the draft at `path` unless it is locked, and says whether it did.
pub(super) fn remove_unlocked(path: &Path) -> bool {
    let is_plain = path.symlink_metadata().is_ok_and(|it| it.is_file());
    let Some(Ok(file)) = is_plain.then(|| File::options().write(true).open(path)) else { return false };
    let is_held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    !is_held && filesystem::is_named(&file, path) && fs::remove_file(path).is_ok()
}

/// Whether a draft has not changed for so long that nobody is writing it.
pub(super) fn is_stale(metadata: &Metadata) -> bool {
    metadata.modified().ok().and_then(|time| time.elapsed().ok()) > Some(STALE_AFTER)
}
