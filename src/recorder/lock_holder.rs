//! Holding a live file's lock where its mapping does not, as on overlayfs.
//!
//! The program could close a descriptor that was kept for the lock, and a forked child would keep it open after its
//! parent's death. So a thread holds it, in a descriptor table that no other thread shares.

use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use super::polling::poll_for;
use crate::capture;
use crate::sys::spawn::spawn;
use crate::sys::{Notify, descriptors};

/// How long `init` waits for the thread to take the lock.
const TIMEOUT: Duration = Duration::from_secs(1);

/// A thread that holds one file's lock.
#[derive(Default)]
pub(super) struct LockHolder {
    has_locked: OnceLock<bool>,
    released: Notify,
}

impl LockHolder {
    /// Starts the thread, and waits until it has locked the file at `path`. Gives `None` if it cannot.
    pub(super) fn start(path: PathBuf) -> Option<&'static LockHolder> {
        let holder = &*Box::leak(Box::<LockHolder>::default());
        let unreleased = holder.released.epoch();
        let body = move || {
            capture::never_record_here();
            let opened = descriptors::use_own_table().then(|| File::options().write(true).open(&path).ok()).flatten();
            let locked = opened.filter(|file| file.try_lock().is_ok());
            holder.has_locked.get_or_init(|| locked.is_some());
            while locked.is_some() && holder.released.epoch() == unreleased {
                holder.released.wait(unreleased, Duration::MAX);
            }
        };
        spawn(c"aftertrace-lock", body).ok()?;
        poll_for(TIMEOUT, || holder.has_locked.get().copied()).unwrap_or(false).then_some(holder)
    }

    /// Ends the thread, and with it the lock.
    pub(super) fn release(&self) {
        self.released.notify_all();
    }
}
