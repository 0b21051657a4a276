//! Everything around the hot path: settings, the live file, the background threads, dumps and outputs.
//!
//! Each line imports only from those below it:
//!
//! | Module | Job |
//! |---|---|
//! | `api` | The functions that a program calls |
//! | `lifecycle` | Starting, and every way of ending |
//! | `dumps` | Saving the rings to files |
//! | `recording` | The parts of one recording |
//! | `config` | Settings |
//! | `stream`, `live_file` | The outputs, and the file that holds the rings |
//! | `background`, `budget` | Starting threads, and how much to take under resource limits |
#![forbid(unsafe_code)]

mod api;
mod background;
mod budget;
mod config;
mod dumps;
mod error;
mod lifecycle;
mod live_file;
#[cfg(target_os = "linux")]
mod lock_holder;
mod polling;
mod recording;
mod retention;
mod stream;

pub use api::{dump, flush, init, set_filter, shutdown, try_init};
pub use config::{Builder, Clock, DumpAtExit, WhenFull};
pub use error::Error;
pub(crate) use lifecycle::expect_init;
