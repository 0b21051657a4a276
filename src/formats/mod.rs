//! Reading and writing traces, in the native format and in those of other tools.
//!
//! [`open`] and [`Output::create`] pick the format from a path. Each format's module has a reader and a writer for
//! use on other streams. All but the native format need the feature `formats`.
#![forbid(unsafe_code)]

#[cfg(feature = "formats")]
pub mod apitrace;
#[cfg(feature = "formats")]
pub mod cacheray;
#[cfg(feature = "formats")]
pub mod chrome;
#[cfg(feature = "formats")]
pub mod ctf;
#[cfg(feature = "formats")]
pub mod heph;
pub mod native;
#[cfg(feature = "formats")]
pub mod perfetto;
#[cfg(feature = "formats")]
pub mod xray;

pub(crate) mod files;
mod format;
mod input;
mod output;
#[cfg(feature = "formats")]
mod timeline;
mod turns;

pub use format::{Format, UnknownFormat};
pub use input::{Input, open};
pub use output::{Destination, Output};
