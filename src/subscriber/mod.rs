//! Records the spans and events of `tracing`, as a `Subscriber` of its own or as a `Layer`.
//!
//! The subscriber and the layer share their parts: [`spans`] tracks the spans that are open and entered, [`sites`]
//! finds a callsite's id in the recording, and [`fields`] encodes values.
#![deny(unsafe_code)]

mod events;
mod fields;
mod interest;
#[cfg(feature = "layer")]
mod layer;
mod log;
mod rebuild;
mod sites;
mod slots;
mod spans;
mod standalone;
mod thread_spans;
mod trie;

#[cfg(feature = "layer")]
pub use layer::layer;
pub use standalone::subscriber;
