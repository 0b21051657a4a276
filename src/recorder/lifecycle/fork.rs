//! Keeping a forked child away from its parent's recording.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::calibration;
use super::global::{self, LIFECYCLE};
use super::state::Event;
use crate::capture::{self, shared};
use crate::sys::{process, thread};

/// An id above those of all sites that this process has inherited.
static FIRST_SITE: AtomicU32 = AtomicU32::new(1);
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Installs the fork handlers. A child inherits them.
pub(super) fn install() {
    process::call_around_fork(calibration::before_fork, calibration::after_fork_in_parent, after_fork_in_child);
}

/// The id at which the sites of a new recording start.
pub(super) fn first_site() -> u32 {
    FIRST_SITE.load(Relaxed)
}

/// Whether `fork` has made this process since the fork handlers were installed.
pub(super) fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Leaves a forked child as if it had never started to record.
extern "C" fn after_fork_in_child() {
    let _may_not_have_started = LIFECYCLE.apply(Event::Fork);
    IS_CHILD.store(true, Relaxed);
    thread::forget_tid();
    calibration::after_fork_in_child();
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    crate::sys::signals::forget_crash();
    let Some(parent) = global::uninstall() else { return };
    shared::set(None);
    capture::forget_parent();
    capture::reset_callsites(None);
    FIRST_SITE.store(parent.recording.shared.next_site(), Relaxed);
    parent.recording.file.addresses().map(process::fill_hole);
}

/// Repairs a child's fault at `address` if it is in the parent's live file, which the child does not map, and says
/// whether it did. A child can record before its fork handler has run: from an older fork handler, or because the bare
/// system call made it. That one record goes to scratch memory, and recording is switched off.
pub(super) fn repair_fault(address: usize) -> bool {
    let hole = global::inherited_recorder().and_then(|parent| parent.recording.file.addresses());
    let Some(hole) = hole.filter(|hole| hole.contains(&address)) else { return false };
    shared::set(None);
    capture::reset_callsites(None);
    process::fill_hole(hole) || process::fill_hole(address..address + 1)
}
