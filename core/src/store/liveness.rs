//! Telling a running process's live file from a dead one's.
//!
//! The owner holds the file's `flock`, which means the same in every pid namespace and while the owner is stopped.
//! Only a file whose owner could not promise that, on a filesystem where a mapping drops the lock, needs other signs.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::draft::{draft_path, tag};
use super::names::Stem;
use crate::ring::Live;
use crate::sys::filesystem;
use crate::wire::live::{HEADER_WORDS, at, flag};

/// A process stores ten heartbeats a second, except while it writes a dump.
const SILENCE: Duration = Duration::from_secs(10);

/// A copy of a live file's header. Unlike a mapping, it raises no SIGBUS if someone truncates the file.
pub(super) struct Header(Vec<AtomicU64>);

impl Header {
    /// Reads as much of the header as `file` has.
    pub(super) fn read(mut file: &File) -> io::Result<Header> {
        let mut bytes = Vec::with_capacity(8 * HEADER_WORDS);
        file.rewind()?;
        file.take(8 * HEADER_WORDS as u64).read_to_end(&mut bytes)?;
        Ok(Header(bytes.as_chunks().0.iter().map(|word| AtomicU64::new(u64::from_ne_bytes(*word))).collect()))
    }

    /// A word of it, or 0 if the file is cut short.
    pub(super) fn word(&self, index: usize) -> u64 {
        self.0.get(index).map_or(0, |word| word.load(Relaxed))
    }

    /// When the process `stem`, whose header it is, last showed a sign of life.
    pub(super) fn last_alive(&self, stem: &Stem) -> SystemTime {
        let beat = Live::open(&self.0).ok().and_then(|live| live.last_heartbeat());
        beat.map_or_else(|| stem.started(), |beat| SystemTime::UNIX_EPOCH + Duration::from_nanos(beat.unix_ns))
    }
}

/// Whether the owner of `file`, which was opened at `path`, is running. Where nothing tells, it counts as running.
pub(super) fn is_running(file: &File, path: &Path, stem: Option<&Stem>) -> bool {
    if let Err(TryLockError::WouldBlock | TryLockError::Error(_)) = file.try_lock_shared() {
        return true;
    }
    let Some(stem) = stem.filter(|_| !filesystem::mapping_holds_lock(path) && path.exists()) else {
        return false;
    };
    let Ok(header) = Header::read(file) else { return true };
    if header.word(at::FLAGS) & flag::LOCK_LASTS != 0 {
        return false;
    }
    let silence = header.last_alive(stem).elapsed().unwrap_or_else(|ahead| ahead.duration());
    silence < SILENCE || is_mapped_by_its_pid(stem)
}

/// Whether the process `stem` is running, or may be starting, with its live file in `folder`.
pub(super) fn is_running_in(folder: &Path, stem: &Stem) -> bool {
    let path = folder.join(stem.live_name());
    // In this order, a draft that gets its name meanwhile is not missed.
    draft_path(folder, stem, tag::LIVE).exists()
        || File::open(&path).is_ok_and(|file| is_running(&file, &path, Some(stem)))
}

/// This finds an owner that is stopped, if it is in the same pid namespace.
fn is_mapped_by_its_pid(stem: &Stem) -> bool {
    let (maps, name) = (fs::read(format!("/proc/{}/maps", stem.pid)).unwrap_or_default(), stem.live_name());
    String::from_utf8_lossy(&maps).lines().any(|line| line.contains(" rw-s ") && line.ends_with(&name))
}
