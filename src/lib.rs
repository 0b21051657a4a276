//! An always-on flight recorder for Rust programs.

pub mod formats;
mod record;
mod ring;
mod sync;
mod sys;
pub mod trace;
mod units;
mod wire;

pub use record::Scope;

/// What the `aftertrace` command needs of the library. It is no part of the API, and changes without notice.
#[doc(hidden)]
pub mod __tool {
    pub use crate::units::{BadValue, parse_duration, parse_size};
}
