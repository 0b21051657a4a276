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
mod error;
mod exit;
mod hooks;
mod keeper;
mod live_file;
mod outputs;
mod panics;
mod recording;
mod rotate;
mod settings;
mod streamer;
mod stuck;

pub use builder::Builder;
pub use control::{dump, flush, init, set_filter, shutdown, try_init};
pub use error::Error;
pub use settings::{DumpAtExit, WhenFull};
