//! A folder of dumps: each appears whole or not at all, and together they stay under a cap.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::names::{DumpKind, Stem};
use crate::files;

/// A draft that nobody has touched for this long was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(600);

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

/// The dumps in `folder`, the oldest first. Files under other names are not ours.
pub fn dumps_in(folder: &Path) -> Vec<Dump> {
    let dump = |(name, path, found): (String, PathBuf, fs::Metadata)| {
        let (stem, kind) = Stem::of_dump(&name)?;
        Some(Dump { path, stem, kind, bytes: found.len(), time: found.modified().ok()? })
    };
    let mut dumps: Vec<_> = plain_files(folder).filter_map(dump).collect();
    dumps.sort_by(|a, b| (a.time, &a.path).cmp(&(b.time, &b.path)));
    dumps
}

/// The name, path and metadata of each file in `folder` that is no link.
pub fn plain_files(folder: &Path) -> impl Iterator<Item = (String, PathBuf, fs::Metadata)> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, entry.path(), entry.metadata().ok().filter(|it| it.is_file())?))
    })
}

/// Removes dumps of `program` until they take at most `cap` bytes: the oldest first, and the fatal ones last. It never
/// removes `spared`.
pub fn prune(folder: &Path, program: &str, cap: u64, spared: Option<&Path>) {
    let mut dumps = dumps_in(folder);
    dumps.retain(|dump| dump.stem.program == program);
    dumps.sort_by_key(|dump| dump.kind.is_fatal());
    let mut total = dumps.iter().fold(0, |sum: u64, dump| sum.saturating_add(dump.bytes));
    for dump in dumps.iter().filter(|dump| Some(&*dump.path) != spared) {
        // Another process of the program may have removed it first.
        if total > cap && fs::remove_file(&dump.path).err().is_none_or(|it| it.kind() == io::ErrorKind::NotFound) {
            total = total.saturating_sub(dump.bytes);
        }
    }
    remove_abandoned_drafts(folder, program);
}

/// Removes the unfinished files that processes of `program` died over.
pub fn remove_abandoned_drafts(folder: &Path, program: &str) {
    for (name, path, found) in plain_files(folder) {
        let stem = name.strip_prefix('.').and_then(|name| Stem::parse(name.strip_suffix(".part")?.split_once('.')?.0));
        let age = found.modified().ok().and_then(|time| time.elapsed().ok());
        if stem.is_some_and(|stem| stem.program == program) && age > Some(ABANDONED) {
            let _best_effort = fs::remove_file(path);
        }
    }
}

/// The hidden name of a dump that is not finished.
pub fn draft_path(folder: &Path, stem: &Stem, tag: &str) -> PathBuf {
    folder.join(format!(".{stem}.{tag}.part"))
}

/// A dump that is written, but has no name yet. Dropping it removes it.
pub struct Draft(PathBuf);

impl Draft {
    /// Creates the folder if need be, and lets `fill` write the dump. `tag` is for a draft that must be found again.
    pub fn write(
        folder: &Path,
        stem: &Stem,
        tag: Option<&str>,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<Draft> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let unique = format!("{}-{}", std::process::id(), DRAFTS.fetch_add(1, Relaxed));
        let path = draft_path(folder, stem, tag.unwrap_or(&unique));
        files::create_folder(folder)?;
        let mut file = files::private().create_new(true).open(&path)?;
        let draft = Draft(path);
        fill(&mut file).map(|()| draft)
    }

    /// Takes back a dump that has been published, to rename or remove it.
    pub fn adopt(path: PathBuf) -> Draft {
        Draft(path)
    }

    /// Gives it a name in its folder.
    pub fn publish(mut self, name: &str) -> io::Result<PathBuf> {
        let path = self.0.with_file_name(name);
        fs::rename(&self.0, &path)?;
        self.0.clear();
        Ok(path)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _gone_if_published = fs::remove_file(&self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_takes_the_oldest_but_spares_fatal_dumps_and_what_is_not_ours() {
        let folder = tempfile::tempdir().unwrap();
        let ours = ["shop-1-1-crash", "shop-2-2-killed", "shop-3-3-panic", "shop-4-4-caught.1", "shop-4-4-slow.2"];
        let others = ["shop", "shop-cart-1-1-slow.1"];
        let path = |name: &str| folder.path().join(format!("{name}.aftertrace"));
        let draft = draft_path(folder.path(), &Stem::new("shop", 1, 1), "crash");
        for (second, path) in (1..).zip(others.iter().chain(&ours).map(|name| path(name)).chain([draft.clone()])) {
            fs::write(&path, [0; 100]).unwrap();
            let file = File::options().write(true).open(path).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        let left_under = |cap| {
            prune(folder.path(), "shop", cap, None);
            ours.map(|name| u8::from(path(name).exists()))
        };
        assert_eq!(
            [500, 399, 200, 100, 0].map(left_under),
            [[1; 5], [1, 0, 1, 0, 1], [1, 0, 1, 0, 0], [0, 0, 1, 0, 0], [0; 5]]
        );
        assert!(others.iter().all(|name| path(name).exists()) && !draft.exists());
    }
}
