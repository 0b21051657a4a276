//! All that one program keeps, and the steps by which each of its processes keeps that bounded.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::dead_files::{self, DeadFile};
use super::draft::{Draft, draft_path, tag};
use super::dump_cap::{DumpCap, remove_drafts_of};
use super::live_reader::{Conversion, LiveReader};
use super::names::Stem;
use super::notice::{Notice, Say};
use crate::sys::filesystem;

/// One program's live files and dumps.
///
/// A process calls [`admit`](Self::admit) before it adds any file, and [`prune`](Self::prune) after each dump that it
/// outlives. The bounds in docs/deployment.md need no more than that. The other steps save what would else be dropped.
#[derive(Clone, Debug)]
pub struct Store {
    /// The program, as in a [`Stem`].
    pub program: String,
    /// The folder of live files, which exists.
    pub live_folder: Option<PathBuf>,
    /// The folder of dumps, which need not exist.
    pub dump_folder: Option<PathBuf>,
    /// The cap on one live file, in bytes.
    pub memory: u64,
    /// The cap on all dumps, in bytes.
    pub disk: u64,
}

/// What a process gets when it starts.
pub struct Admission {
    /// Its live file, empty and locked, to be published once it has a header.
    pub live_file: io::Result<(Draft, File)>,
    /// How many bytes of dead processes' live files wait for [`Store::recover`]; `u64::MAX` if a flood of dumps does.
    pub backlog: u64,
}

impl Store {
    /// Brings what earlier processes left under the caps, and creates the live file of the process `stem`. It reads
    /// only folders and headers, so it is quick.
    pub fn admit(&self, stem: &Stem, say: Say<'_>) -> Admission {
        let flood = if self.dump_cap().is_none_or(|cap| cap.prune(None, say)) { 0 } else { u64::MAX };
        let Some(folder) = &self.live_folder else {
            return Admission { live_file: Err(io::ErrorKind::NotFound.into()), backlog: flood };
        };
        let dead = dead_files::find(folder, &self.program);
        // The draft's name is exclusive, so no other process can take the public name after this check.
        let live_file = Draft::create(draft_path(folder, stem, tag::LIVE)).and_then(|created| {
            if folder.join(stem.live_name()).exists() { Err(io::ErrorKind::AlreadyExists.into()) } else { Ok(created) }
        });
        let can_recover = !dead.is_empty() && self.dump_folder.as_deref().is_some_and(filesystem::can_create_in);
        let exempt = if can_recover && live_file.is_ok() { dead_files::mark(folder, &dead, stem) } else { Vec::new() };
        let staying = self.drop_beyond_cap(dead, &exempt, say);
        Admission { live_file, backlog: staying.iter().fold(flood, |sum, file| sum.saturating_add(file.bytes)) }
    }

    /// Removes dead processes' drafts, and the dumps beyond the caps other than `spared`.
    pub fn prune(&self, spared: Option<&Path>, say: Say<'_>) {
        self.dump_cap().inspect(|cap| _ = cap.prune(spared, say));
    }

    /// Turns dead processes' live files into dumps, the newest first, and leaves out those that another process is
    /// converting. It asks `goes_on` before each write, and stops at the first `false` with no draft left behind.
    /// Then it removes what is left of a flood of dumps.
    pub fn recover(&self, goes_on: &dyn Fn() -> bool, say: Say<'_>) {
        let conversion = Conversion { killer: None, patience: Duration::ZERO, goes_on };
        let has_failed =
            self.dead_files().iter().take_while(|_| goes_on()).any(|it| !self.convert(it, conversion, say));
        if has_failed {
            self.drop_beyond_cap(self.dead_files(), &[], say);
        }
        if let Some(cap) = self.dump_cap().filter(|_| goes_on()) {
            cap.prune_while(None, goes_on, say);
        }
    }

    /// Whether the folder of live files holds dead processes' files, and lacks the room for a new one of full size.
    pub fn is_crowded(&self) -> bool {
        self.lacks_room() && !self.dead_files().is_empty()
    }

    /// Frees the room for a new live file. It turns dead processes' files into dumps, and failing that removes all but
    /// the newest. It waits for `patience` for each file that another process is converting.
    pub fn make_room(&self, patience: Duration, say: Say<'_>) {
        'converting: for patience in [Duration::ZERO, patience] {
            for file in self.dead_files().iter().take_while(|_| self.lacks_room()) {
                if !self.convert(file, Conversion { killer: None, patience, goes_on: &|| true }, say) {
                    break 'converting;
                }
            }
        }
        for file in self.dead_files().into_iter().skip(1).rev().take_while(|_| self.lacks_room()) {
            self.remove_drafts_of(&file, say);
            Notice::DeadFilesInTheWay(&[file.path]).say_and_remove(say);
        }
    }

    fn dump_cap(&self) -> Option<DumpCap<'_>> {
        let (live_folder, program) = (self.live_folder.as_deref(), &self.program);
        self.dump_folder.as_deref().map(|folder| DumpCap { folder, live_folder, program, bytes: self.disk })
    }

    fn lacks_room(&self) -> bool {
        self.live_folder.as_deref().and_then(filesystem::free_bytes).is_some_and(|free| free < self.memory)
    }

    fn dead_files(&self) -> Vec<DeadFile> {
        self.live_folder.as_ref().map(|folder| dead_files::find(folder, &self.program)).unwrap_or_default()
    }

    /// Converts one file, and says `false` if the folder of dumps takes none.
    fn convert(&self, file: &DeadFile, conversion: Conversion<'_>, say: Say<'_>) -> bool {
        let Some(folder) = &self.dump_folder else { return false };
        // A file that cannot be read stays until it is beyond the cap.
        let Ok(reader) = LiveReader::open(&file.path) else { return true };
        match reader.convert(folder, conversion, say) {
            Ok(_) => self.prune(None, say),
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
            Err(_) if !(conversion.goes_on)() || !file.path.exists() => {}
            Err(error) => {
                say(Notice::CannotConvert(&file.stem, folder, &error));
                return false;
            }
        }
        true
    }

    /// Removes the dead files that are beyond the cap, and gives the others.
    fn drop_beyond_cap(&self, dead: Vec<DeadFile>, exempt: &[bool], say: Say<'_>) -> Vec<DeadFile> {
        let (staying, going) = dead_files::split_at_cap(dead, exempt, self.memory);
        going.iter().for_each(|file| self.remove_drafts_of(file, say));
        Notice::DeadFilesOverCap(&going.into_iter().map(|file| file.path).collect::<Vec<_>>()).say_and_remove(say);
        staying
    }

    fn remove_drafts_of(&self, file: &DeadFile, say: Say<'_>) {
        self.dump_folder.as_ref().inspect(|folder| remove_drafts_of(folder, &file.stem, say));
    }
}
