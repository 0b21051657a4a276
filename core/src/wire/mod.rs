//! The bytes of values, records, chunks and frames. No I/O, and no import from the rest of the crate.
#![forbid(unsafe_code)]

pub mod chunk;
pub mod frame;
pub mod history;
pub mod live;
mod lz4;
pub mod observed;
pub mod open_entry;
pub mod planes;
pub mod predicted;
pub mod record;
pub mod site;
pub mod status;
pub mod text;
pub mod value;
mod word;

pub use word::{ThreadNumber, Ticks, Word, word_at};
