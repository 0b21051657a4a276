//! An always-on flight recorder for Rust programs.

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __private;
pub mod formats;
mod record;
mod recorder;
mod ring;
mod subscriber;
mod sync;
mod sys;
pub mod trace;
mod units;
mod value;
mod wire;

pub use record::Scope;
pub use recorder::{Builder, Error, WhenFull, flush, init, set_filter, try_init};
#[cfg(feature = "layer")]
pub use subscriber::layer;
pub use subscriber::subscriber;
pub use value::{Encoder, Value};

/// Implements [`Value`](trait@Value) for a struct, an enum or a bit mask. [`traced`] has the options, under "Values".
pub use aftertrace_macros::Value;
/// Records each call of a function, or of every function in an impl block, a trait or an inline module.
///
#[doc = include_str!("../docs/recording.md")]
#[cfg(not(aftertrace_off))]
pub use aftertrace_macros::traced;
#[cfg(aftertrace_off)]
pub use aftertrace_macros::traced_off as traced;

/// What the `aftertrace` command needs of the library. It is no part of the API, and changes without notice.
#[doc(hidden)]
pub mod __tool {
    pub use crate::units::{BadValue, parse_duration, parse_size};
}
