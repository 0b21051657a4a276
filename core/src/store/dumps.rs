//! The dumps in a folder.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::listing::files_of;
use super::names::{DumpKind, Stem};

/// A dump on disk.
#[derive(Clone, Debug)]
pub struct Dump {
    /// Where it is.
    pub path: PathBuf,
    /// Whose it is.
    pub stem: Stem,
    /// Why it was saved.
    pub kind: DumpKind,
    /// Its size.
    pub bytes: u64,
    /// When it was saved, or its process was last alive.
    pub time: SystemTime,
}

impl Dump {
    /// The dump that `entry` is, if it has the name of one.
    pub(super) fn of_entry(name: &str, entry: &DirEntry) -> Option<Dump> {
        let ((stem, kind), found) = (Stem::of_dump(name)?, entry.metadata().ok()?);
        Some(Dump { path: entry.path(), stem, kind, bytes: found.len(), time: found.modified().ok()? })
    }
}

/// The dumps in `folder`, the oldest first. Files under other names are not ours.
pub fn dumps_in(folder: &Path) -> Vec<Dump> {
    let mut dumps: Vec<_> = files_of(folder, "").filter_map(|(name, entry)| Dump::of_entry(&name, &entry)).collect();
    dumps.sort_unstable_by(|a, b| (a.time, a.path.as_os_str()).cmp(&(b.time, b.path.as_os_str())));
    dumps
}
