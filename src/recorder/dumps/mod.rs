//! Saving the rings to dump files: on request, for triggers, for panics and for fatal signals.

mod dump_queue;
mod dump_writer;
mod panics;
mod rate_limit;
mod recovery;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod signal_safe;
mod stuck;

pub(super) use dump_queue::DumpQueue;
pub(super) use dump_writer::{DumpWriter, SAVED};
pub(super) use panics::{Panic, RecentPanics};
pub(super) use recovery::Recovery;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use signal_safe::{SignalSafeWriter, format_into};
