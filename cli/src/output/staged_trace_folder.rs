//! Replacing a CTF trace, which is a folder of files.

use std::path::{Path, PathBuf};
use std::{fs, io};

use aftertrace_core::files;

use super::staging_area::{StagingArea, uninterrupted};
use super::{inherit_access, parent, prepare_replacement};

const METADATA_FILE: &str = "metadata";

pub struct StagedTraceFolder {
    target: PathBuf,
    area: StagingArea,
}

impl StagedTraceFolder {
    pub(super) fn new(target: PathBuf) -> io::Result<StagedTraceFolder> {
        let area = if target.exists() {
            // Creating this also shows that the folder may be written.
            let inside = StagingArea::create(&target)?;
            let beside = StagingArea::create(parent(&target)).ok();
            // A rename fails across a mount point, so this trial tells whether the finished files could get in.
            let reaches = |beside: &StagingArea| {
                let trial = beside.path().join("trial");
                fs::create_dir(&trial).and_then(|()| fs::rename(&trial, inside.path().join("trial"))).is_ok()
            };
            beside.filter(reaches).unwrap_or(inside)
        } else {
            files::create_folder(parent(&target))?;
            StagingArea::create(parent(&target))?
        };
        Ok(StagedTraceFolder { target, area })
    }

    pub(super) fn path(&self) -> PathBuf {
        self.area.path().join("output")
    }

    pub(super) fn commit(self) -> io::Result<()> {
        let (new, target) = (self.path(), &self.target);
        if !target.exists() {
            return uninterrupted(|| fs::rename(&new, target));
        }
        let (new_files, old_entries) = (entries(&new)?, entries(target)?);
        for file in &new_files {
            let namesake = moved_to(target, file);
            prepare_replacement(file, &if namesake.exists() { namesake } else { target.join(METADATA_FILE) })?;
        }
        let (old_files, others): (Vec<_>, Vec<_>) = old_entries.into_iter().partition(|path| is_trace_file(path));
        // The folder itself has to stay if it holds anything else, or if the user's shell is in it.
        let must_stay = !others.is_empty() || same_file::is_same_file(target, ".").unwrap_or(false);
        uninterrupted(|| {
            if !must_stay && inherit_access(&new, target).and_then(|()| exchange(&new, target)).is_ok() {
                return Ok(());
            }
            // The metadata leaves first and arrives last, so no reader takes a mixture of streams for a trace.
            old_files
                .iter()
                .try_for_each(|file| fs::rename(file, files::beside(&moved_to(self.area.path(), file), ".old")))?;
            new_files.iter().rev().try_for_each(|file| fs::rename(file, moved_to(target, file)))
        })
    }
}

/// What `folder` holds, with the metadata first.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_key(|path| !path.ends_with(METADATA_FILE));
    Ok(paths)
}

fn moved_to(folder: &Path, file: &Path) -> PathBuf {
    folder.join(file.file_name().unwrap_or_default())
}

/// Readers pass over hidden files, empty files and folders, so those may be the user's own.
fn is_trace_file(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    !is_hidden && path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

/// Swaps two folders in one step.
fn exchange(_one: &Path, _other: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        Ok(renameat_with(CWD, _one, CWD, _other, RenameFlags::EXCHANGE)?)
    }
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}
