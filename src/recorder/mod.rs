//! Starting and ending a recording: settings, the live file, the background threads, and dumps.
#![forbid(unsafe_code)]

mod builder;
mod claim;
mod control;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "crash_unhandled.rs"
)]
mod crash;
mod desk;
mod drain;
mod dumps;
mod error;
mod exit;
mod follow;
mod hooks;
mod journal;
mod keeper;
mod live_file;
mod names;
mod observed;
mod outputs;
mod panics;
mod places;
mod recording;
mod rotate;
mod settings;
mod streamer;
mod stuck;

pub use builder::Builder;
pub use control::{dump, flush, init, set_filter, shutdown, try_init};
pub use dumps::{Dump, dumps_in};
pub use error::Error;
pub use follow::Follower;
pub use journal::{JournalEntry, VARIABLE as JOURNAL_VARIABLE};
pub use names::{DumpKind, Stem};
pub use observed::{Observed, live_files_in};
pub use places::Places;
pub use settings::{DumpAtExit, WhenFull};
