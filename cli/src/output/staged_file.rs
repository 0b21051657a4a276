//! Replacing a file and its companions.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use aftertrace_core::files;

use super::staging_area::{StagingArea, uninterrupted};
use super::{follow_links, parent, prepare_replacement};

const STAGED_NAME: &str = "output";

pub struct StagedFile {
    /// The name that the user gave. Readers look for companions beside it.
    destination: PathBuf,
    /// The destination with its symbolic links followed.
    target: PathBuf,
    area: StagingArea,
}

impl StagedFile {
    pub(super) fn new(destination: &Path, target: PathBuf) -> io::Result<StagedFile> {
        // A rename would replace even a read-only file.
        let exists = match File::options().write(true).open(&target) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            opened => opened.is_ok(),
        };
        let area = match StagingArea::create(parent(&target)) {
            Err(error) if exists && forbids_renaming(&error) => StagingArea::create(&std::env::temp_dir())?,
            created => created?,
        };
        Ok(StagedFile { destination: destination.to_owned(), target, area })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.area.path().join(STAGED_NAME)
    }

    pub(super) fn commit(self) -> io::Result<()> {
        let mut staged = self.stage_companions()?;
        staged.push(self);
        staged.iter().try_for_each(|file| prepare_replacement(&file.path(), &file.target))?;
        // Freeing a big file is slow. While the old files are open, that waits until every rename is done.
        let _old_files: Vec<_> = staged.iter().map(|file| File::open(&file.target)).collect();
        uninterrupted(|| staged.iter().try_for_each(StagedFile::move_into_place))
    }

    /// Stages each companion anew, because a symbolic link may lead it to another filesystem than the main file.
    fn stage_companions(&self) -> io::Result<Vec<StagedFile>> {
        let mut companions = Vec::new();
        for entry in fs::read_dir(self.area.path())? {
            let entry = entry?;
            let name = entry.file_name();
            let suffix = name.to_str().and_then(|name| name.strip_prefix(STAGED_NAME));
            let Some(suffix) = suffix.filter(|suffix| !suffix.is_empty()) else { continue };
            let destination = files::beside(&self.destination, suffix);
            let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", destination.display()));
            let is_special = destination.metadata().is_ok_and(|metadata| !metadata.is_file());
            let target = follow_links(&destination)?.filter(|_| !is_special);
            let target = target.ok_or_else(|| named(io::Error::other("not a regular file")))?;
            let companion = StagedFile::new(&destination, target).map_err(named)?;
            fs::copy(entry.path(), companion.path()).map_err(named)?;
            companions.push(companion);
        }
        Ok(companions)
    }

    fn move_into_place(&self) -> io::Result<()> {
        match fs::rename(self.path(), &self.target) {
            Err(error) if forbids_renaming(&error) && self.target.is_file() => {
                io::copy(&mut File::open(self.path())?, &mut files::create(&self.target)?).map(drop)
            }
            renamed => renamed,
        }
    }
}

/// Whether a file that cannot be replaced may still be written: its folder is closed to us, or it is a mount point.
fn forbids_renaming(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | CrossesDevices)
}
