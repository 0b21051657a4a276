//! The hidden folder that holds an unfinished output.
//!
//! It is removed when it is dropped, and when a signal asks the command to end. After SIGKILL, the next command that
//! writes beside it removes it. Its owner locks it before writing, so one with contents and no lock is abandoned.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PREFIX: &str = ".aftertrace-unfinished-";

/// This process's staging areas. The thread that handles signals takes the lock, and never gives it back.
static AREAS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn areas() -> MutexGuard<'static, Vec<PathBuf>> {
    AREAS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `renames`, while a signal that asks the command to end waits.
pub(super) fn uninterrupted<T>(renames: impl FnOnce() -> T) -> T {
    let _areas = areas();
    renames()
}

pub(super) struct StagingArea {
    path: PathBuf,
    _lock: Option<File>,
}

impl StagingArea {
    pub(super) fn create(parent: &Path) -> io::Result<StagingArea> {
        #[cfg(target_os = "linux")]
        remove_areas_on_signals();
        remove_abandoned(parent);
        let mut areas = areas();
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut folder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        // `tempdir_in` would put the hidden name into its errors.
        let created =
            tempfile::Builder::new().prefix(PREFIX).disable_cleanup(true).make_in(parent, |path| folder.create(path));
        let path = created?.path().to_owned();
        areas.push(path.clone());
        // Where folders cannot be locked, none is ever taken for abandoned.
        let lock = File::open(&path).ok().filter(|folder| folder.lock().is_ok());
        Ok(StagingArea { path, _lock: lock })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for StagingArea {
    fn drop(&mut self) {
        let mut areas = areas();
        let _left_to_the_next_command = fs::remove_dir_all(&self.path);
        areas.retain(|path| *path != self.path);
    }
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_area = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir());
        let has_contents = || fs::read_dir(entry.path()).is_ok_and(|mut entries| entries.next().is_some());
        if is_area && has_contents() && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _may_be_another_users = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(target_os = "linux")]
fn remove_areas_on_signals() {
    use std::sync::{Once, mpsc};

    use aftertrace_core::sys::disposition;

    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let (ready, wait) = mpsc::channel::<()>();
        // The thread installs the handlers itself, so the signals keep their default action if it cannot start.
        let _detached = std::thread::Builder::new().spawn(move || {
            // A signal that is ignored, as under `nohup`, stays ignored.
            let fatal = [libc::SIGHUP, libc::SIGINT, libc::SIGTERM];
            let fatal = fatal.into_iter().filter(|&signal| disposition::handler(signal) == libc::SIG_DFL);
            let signals = signal_hook::iterator::Signals::new(fatal);
            drop(ready);
            let Some(signal) = signals.ok().and_then(|mut signals| signals.forever().next()) else { return };
            let areas = areas();
            for path in areas.iter() {
                // The writer is still running, and may add a file during an attempt.
                let _removed = (0..3).any(|_| fs::remove_dir_all(path).is_ok());
            }
            disposition::die_of(signal)
        });
        let _closed = wait.recv();
    });
}
