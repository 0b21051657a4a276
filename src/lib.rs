//! An always-on flight recorder for Rust programs.

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __private;
#[doc(hidden)]
#[path = "tool.rs"]
pub mod __tool;
pub mod formats;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod hooks;
pub mod memory;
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

pub use memory::Layout;
pub use record::Scope;
pub use recorder::{Builder, DumpAtExit, Error, WhenFull, dump, flush, init, set_filter, shutdown, try_init};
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
