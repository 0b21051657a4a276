//! Keeping a process that has inherited `AFTERTRACE_OUT` from overwriting what another one is writing there.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use aftertrace_core::files;
use aftertrace_core::store::Stem;
use aftertrace_formats::Format;

use super::error::warn;

/// A lock on an output, held until this is dropped or the process ends.
#[derive(Default)]
pub(super) struct Claim {
    _locked: Option<File>,
}

impl Claim {
    /// Claims `path`; or if another process has, gives a name of this one's own beside it.
    pub(super) fn take(path: PathBuf, format: Format, stem: &Stem) -> (PathBuf, Claim) {
        // Windows would keep our own writer out as well.
        let Some(file) = cfg!(unix).then(|| open(&path, format)).flatten() else { return (path, Claim::default()) };
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return (path, Claim { _locked: Some(file) });
        }
        let own = own_name(&path, stem);
        warn(format_args!("another process is writing {}, so this one writes {}", path.display(), own.display()));
        (own, Claim::default())
    }
}

/// Whatever fails here fails again when the output is created, and is reported then.
fn open(path: &Path, format: Format) -> Option<File> {
    match format {
        Format::Ctf => files::create_folder(path).and_then(|()| File::open(path)).ok(),
        _ => files::private().create(true).open(path).ok(),
    }
}

/// `shop.xray` as `shop-PID-START.xray`.
pub(super) fn own_name(path: &Path, stem: &Stem) -> PathBuf {
    before_ending(path, &format!("-{}-{}", stem.pid, stem.started_unix_ms))
}

/// `path` with `text` put between its name and its ending.
pub(super) fn before_ending(path: &Path, text: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(text);
    if let Some(ending) = path.extension() {
        name.extend([".".as_ref(), ending]);
    }
    path.with_file_name(name)
}

/// `path` with the pid for each `%p`, in its parts that are Unicode.
pub(super) fn with_pid(path: &Path, pid: u32) -> PathBuf {
    let pid = pid.to_string();
    path.iter()
        .map(|part| part.to_str().map_or_else(|| part.to_owned(), |text| text.replace("%p", &pid).into()))
        .collect()
}
