//! What the store tells its user. No recording is removed without a notice.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::names::Stem;
use crate::trace::Printable;

/// How many files a notice names.
const NAMED: usize = 3;

/// Takes notices.
pub type Say<'a> = &'a dyn Fn(Notice<'_>);

/// Something that the user should know. A removal is told before it is made, so that no kill can hide it.
#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// These dumps are beyond the cap on the size of a program's dumps.
    DumpsOverSize(&'a [PathBuf]),
    /// These dumps are beyond this cap on their number.
    DumpsOverCount(&'a [PathBuf], usize),
    /// The processes that were writing these dumps have died.
    UnfinishedDumps(&'a [PathBuf]),
    /// These live files of dead processes are beyond the cap on such files.
    DeadFilesOverCap(&'a [PathBuf]),
    /// These live files of dead processes take the room that a new one needs.
    DeadFilesInTheWay(&'a [PathBuf]),
    /// This file stays after all.
    CannotRemove(&'a Path, &'a io::Error),
    /// The live file of this dead process could not become a dump in this folder.
    CannotConvert(&'a Stem, &'a Path, &'a io::Error),
}

impl<'a> Notice<'a> {
    /// The files that are about to be removed.
    pub fn removed(self) -> &'a [PathBuf] {
        match self {
            Notice::DumpsOverSize(paths)
            | Notice::DumpsOverCount(paths, _)
            | Notice::UnfinishedDumps(paths)
            | Notice::DeadFilesOverCap(paths)
            | Notice::DeadFilesInTheWay(paths) => paths,
            Notice::CannotRemove(..) | Notice::CannotConvert(..) => &[],
        }
    }

    /// Says this notice unless it names no file, and then removes its files.
    pub(super) fn say_and_remove(self, say: Say<'_>) {
        self.say_and_remove_while(&|| true, say);
    }

    /// As [`say_and_remove`](Self::say_and_remove), but it asks `goes_on` after each file.
    pub(super) fn say_and_remove_while(self, goes_on: &dyn Fn() -> bool, say: Say<'_>) {
        if !self.removed().is_empty() {
            say(self);
        }
        let mut has_failed = false;
        for path in self.removed() {
            // Another process of the program may have removed it first.
            let failure = fs::remove_file(path).err().filter(|error| error.kind() != io::ErrorKind::NotFound);
            if let Some(error) = failure.filter(|_| !std::mem::replace(&mut has_failed, true)) {
                say(Notice::CannotRemove(path, &error));
            }
            if !goes_on() {
                return;
            }
        }
    }
}

impl fmt::Display for Notice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |path: &Path| Printable(&path.to_string_lossy()).to_string();
        let count = self.removed().len();
        let counted = |noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        match *self {
            Notice::CannotRemove(path, error) => return write!(f, "cannot remove {}: {error}", shown(path)),
            Notice::CannotConvert(stem, folder, error) => {
                return write!(f, "cannot save a dump in {}: {error}; {} stays", shown(folder), stem.live_name());
            }
            Notice::DumpsOverSize(_) => write!(f, "removing {} to stay under AFTERTRACE_DISK", counted("dump")),
            Notice::DumpsOverCount(_, cap) => write!(f, "removing {}, since a program keeps {cap}", counted("dump")),
            Notice::UnfinishedDumps(_) => write!(f, "removing {} of dead processes", counted("unfinished dump")),
            Notice::DeadFilesOverCap(_) => {
                let recordings = counted("unsaved recording");
                write!(f, "removing {recordings} of dead processes to stay under three times AFTERTRACE_MEMORY")
            }
            Notice::DeadFilesInTheWay(_) => {
                write!(f, "removing {} of dead processes from a full folder", counted("unsaved recording"))
            }
        }?;
        let named: Vec<_> = self.removed().iter().take(NAMED).map(|path| shown(path)).collect();
        write!(f, ": {}", named.join(", "))?;
        if count > NAMED { write!(f, " and {} more", count - NAMED) } else { Ok(()) }
    }
}
