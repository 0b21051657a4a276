//! Starting and ending a recording: settings, the live file, and the background threads.
#![forbid(unsafe_code)]

mod builder;
mod control;
mod drain;
mod error;
mod keeper;
mod live_file;
mod outputs;
mod settings;
mod streamer;

pub use builder::Builder;
pub use control::{flush, init, set_filter, try_init};
pub use error::Error;
pub use settings::WhenFull;
