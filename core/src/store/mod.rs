//! Recordings on disk: the live files of running and dead processes, and dumps.
//!
//! A process can die at any instruction, so no bound rests on what it does later. Each start first brings what earlier
//! ones left under the caps, and only then adds a file: see [`Store`].
#![forbid(unsafe_code)]

mod dead_files;
pub mod draft;
mod dump_cap;
mod dumps;
mod follow;
mod journal;
mod listing;
mod live_reader;
mod liveness;
mod names;
mod notice;
#[cfg(target_os = "linux")]
pub mod oom_counter;
pub mod places;
mod program_store;

pub use dead_files::MAX_DEAD_FILES;
pub use draft::Draft;
pub use dump_cap::MAX_DUMPS;
pub use dumps::{Dump, dumps_in};
pub use follow::Follower;
pub use journal::{JOURNAL_VARIABLE, JournalEntry};
pub use live_reader::{LiveReader, live_files_in};
pub use names::{DumpKind, Stem};
pub use notice::{Notice, Say};
pub use places::Places;
pub use program_store::{Admission, Store};
