//! Recordings on disk: the live files of running and dead processes, and dumps.
#![forbid(unsafe_code)]

pub mod dumps;
mod follow;
mod journal;
mod live_reader;
mod names;
pub mod places;

pub use dumps::{Draft, Dump, dumps_in};
pub use follow::Follower;
pub use journal::{JOURNAL_VARIABLE, JournalEntry};
pub use live_reader::{LiveReader, live_files_in};
pub use names::{DumpKind, Stem};
pub use places::Places;
