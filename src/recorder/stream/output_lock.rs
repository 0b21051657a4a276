//! Keeping a process that has inherited `AFTERTRACE_OUT` from overwriting what another one is writing there.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use aftertrace_core::files;
use aftertrace_core::store::Stem;
use aftertrace_formats::Format;

use super::output_paths::with_process;
use crate::recorder::error::warn;

/// A lock on an output, held until this is dropped or the process ends.
#[derive(Default)]
pub(crate) struct OutputLock {
    _locked: Option<File>,
}

impl OutputLock {
    /// Locks `path`. If another process holds the lock, gives a path beside it that has this process's pid.
    pub(crate) fn acquire(path: PathBuf, format: Format, stem: &Stem) -> (PathBuf, OutputLock) {
        // On Windows the lock would also keep this process's writer out.
        let Some(file) = cfg!(unix).then(|| open(&path, format)).flatten() else {
            return (path, OutputLock::default());
        };
        if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return (path, OutputLock { _locked: Some(file) });
        }
        let own = with_process(&path, stem);
        warn(format_args!("another process is writing {}, so this one writes {}", path.display(), own.display()));
        (own, OutputLock::default())
    }
}

/// Whatever fails here fails again when the output is created, and is reported then.
fn open(path: &Path, format: Format) -> Option<File> {
    match format {
        Format::Ctf => files::create_folder(path).and_then(|()| File::open(path)).ok(),
        _ => files::private().create(true).open(path).ok(),
    }
}
