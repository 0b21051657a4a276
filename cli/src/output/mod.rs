//! Writing a command's output whole or not at all.
//!
//! An output is written in a hidden folder, and renamed into place when it is finished. Until then, whatever had its
//! name stays as it was.

mod staged_file;
mod staged_trace_folder;
mod staging_area;

use std::path::{Path, PathBuf};
use std::{fs, io};

use staged_file::StagedFile;
use staged_trace_folder::StagedTraceFolder;

/// An output that is being written. Dropping it discards what was written.
pub enum StagedOutput {
    /// A pipe, a device or an open descriptor, which has no contents to keep and cannot be renamed over.
    InPlace(PathBuf),
    File(StagedFile),
    TraceFolder(StagedTraceFolder),
}

impl StagedOutput {
    /// Stages a file. Its writer may add companions, whose names are the file's with a suffix.
    pub fn file(destination: &Path) -> io::Result<StagedOutput> {
        let is_special = destination.metadata().is_ok_and(|metadata| !metadata.is_file());
        Ok(match follow_links(destination)? {
            Some(target) if !is_special => StagedOutput::File(StagedFile::new(destination, target)?),
            _ => StagedOutput::InPlace(destination.to_owned()),
        })
    }

    /// Stages a CTF trace. The caller has checked that the visible files at `destination` are an earlier trace's.
    pub fn trace_folder(destination: &Path) -> io::Result<StagedOutput> {
        let target = match destination.canonicalize() {
            Ok(target) if target.is_dir() => target,
            Ok(_) => return Err(io::ErrorKind::NotADirectory.into()),
            Err(_) => follow_links(&destination.components().collect::<PathBuf>())?.ok_or(io::ErrorKind::NotFound)?,
        };
        StagedTraceFolder::new(target).map(StagedOutput::TraceFolder)
    }

    /// Where to write.
    pub fn path(&self) -> PathBuf {
        match self {
            StagedOutput::InPlace(path) => path.clone(),
            StagedOutput::File(file) => file.path(),
            StagedOutput::TraceFolder(folder) => folder.path(),
        }
    }

    /// Puts the finished output in its place.
    pub fn commit(self) -> io::Result<()> {
        match self {
            StagedOutput::InPlace(_) => Ok(()),
            StagedOutput::File(file) => file.commit(),
            StagedOutput::TraceFolder(folder) => folder.commit(),
        }
    }
}

/// Gives the file at `destination` new contents.
pub fn write_file(destination: &Path, contents: &[u8]) -> io::Result<()> {
    let staged = StagedOutput::file(destination)?;
    io::Write::write_all(&mut aftertrace_core::files::create(&staged.path())?, contents)?;
    staged.commit()
}

/// The absolute name that writing to `path` would create or change. `None` if `path` stands for an open descriptor, as
/// `/dev/stdout` does.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let folder = parent(&path);
        if folder.canonicalize().is_ok_and(|folder| folder.starts_with("/proc") || folder == Path::new("/dev/fd")) {
            return Ok(None);
        }
        let Ok(next) = fs::read_link(&path) else { return Ok(Some(path)) };
        path = folder.join(next);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn parent(absolute: &Path) -> &Path {
    absolute.parent().unwrap_or(absolute)
}

/// Gives `new` the permissions of `old` if that exists, and its owner and group as far as this user may.
fn inherit_access(new: &Path, old: &Path) -> io::Result<()> {
    let Ok(old) = old.metadata() else { return Ok(()) };
    #[allow(unused_mut, reason = "only Unix has groups")]
    let mut permissions = old.permissions();
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
        if chown(new, Some(old.uid()), Some(old.gid())).or_else(|_| chown(new, None, Some(old.gid()))).is_err() {
            // What the old group was allowed must not pass to another group.
            permissions.set_mode(old.mode() & !0o070);
        }
    }
    // A filesystem without modes, such as FAT, refuses every change, but gives all files the same mode.
    if new.metadata()?.permissions() == permissions { Ok(()) } else { fs::set_permissions(new, permissions) }
}

/// Readies the file `new` to replace `old`, if that exists.
fn prepare_replacement(new: &Path, old: &Path) -> io::Result<()> {
    if old.exists() {
        // Some filesystems report a full disk only now, and a power cut must not leave an empty file for a good one.
        fs::File::options().write(true).open(new)?.sync_data()?;
    }
    inherit_access(new, old)
}
