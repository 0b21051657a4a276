//! An always-on flight recorder for Rust programs.
//!
//! Each thread records into its own lock-free ring. When the program crashes, hangs or is killed, the `aftertrace`
//! command, from the package `aftertrace-cli`, says what it was doing.
//!
//! ```no_run
//! #[aftertrace::traced(args(id), err)]
//! fn checkout(id: u64) -> std::io::Result<()> {
//!     aftertrace::event!("paying", cents = 1250u64);
//!     Ok(())
//! }
//!
//! aftertrace::init();
//! checkout(7)?;
//! # std::io::Result::Ok(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Record | [`traced`], [`scope!`], [`event!`], [`gauge!`], [`task()`], [`sync`], [`Value`](trait@Value), [`subscriber()`], [`memory`] |
//! | Start, steer and end a recording | [`init`], [`Builder`], [`set_filter`], [`dump`], [`flush`], [`shutdown`] |
//! | Read and write traces | [`formats`], [`trace`] |
// Without a live file and signal handlers, much of what serves them has no caller.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

#[doc(hidden)]
#[path = "expansion/mod.rs"]
pub mod __private;
mod atomic;
mod capture;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod hooks;
pub mod memory;
mod observe;
mod recorder;
mod subscriber;
pub mod sync;
mod sys;
mod task;
#[cfg(feature = "tower")]
pub mod tower;
pub mod trace;
mod value;
mod waker;

#[doc(inline)]
pub use aftertrace_formats as formats;
/// Implements [`Value`](trait@Value) for a struct, an enum or a bit mask. [`traced`] has the options, under "Values".
pub use aftertrace_macros::Value;
/// Records each call of a function, or of every function in an impl block, a trait or an inline module.
///
#[doc = include_str!("../docs/recording.md")]
#[cfg(not(aftertrace_off))]
pub use aftertrace_macros::traced;
#[cfg(aftertrace_off)]
pub use aftertrace_macros::traced_off as traced;
pub use capture::{DumpOn, Scope};
pub use memory::Layout;
pub use recorder::{Builder, Clock, DumpAtExit, Error, WhenFull, dump, flush, init, set_filter, shutdown, try_init};
#[cfg(feature = "layer")]
pub use subscriber::layer;
pub use subscriber::subscriber;
pub use task::task;
pub use value::{Encoder, Value};

/// Has the README's code compiled.
#[cfg(all(doctest, feature = "layer"))]
#[doc = include_str!("../README.md")]
struct Readme;
