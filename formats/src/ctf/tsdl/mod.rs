//! Parsing TSDL, the language of a trace's metadata file.

mod blocks;
mod file;
mod lexer;
mod metadata;
mod types;

pub(super) use self::file::{MAX_METADATA_BYTES, first_bytes, is_metadata, parse};
pub(super) use self::metadata::*;
