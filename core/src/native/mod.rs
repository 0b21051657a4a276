//! The native format, which carries everything, and the live file that it is copied from.
//!
//! A file is a header and checksummed frames. It needs no footer, and a damaged frame costs only itself.
//! `docs/native-format.md` gives every byte.
#![warn(clippy::wildcard_enum_match_arm)]

mod decode;
mod describe;
mod emit;
mod frames;
mod late_values;
pub mod live;
mod mirrors;
mod read;
mod records;
mod ticks;
mod track;
mod write;

pub use decode::Decoder;
pub use describe::cause_words;
pub use frames::FrameWriter;
pub use read::Reader;
pub use write::Writer;

const FORMAT: &str = "aftertrace";

/// Whether a file that starts with `head` is a native file, perhaps with a damaged header.
pub fn recognises(head: &[u8]) -> bool {
    use crate::wire::frame::{HEADER_BYTES, MAGIC, MARKER};
    head.starts_with(&MAGIC) || head.get(HEADER_BYTES..).is_some_and(|frames| frames.starts_with(&MARKER))
}

/// Whether a file that starts with `head` is a live file.
pub fn recognises_live(head: &[u8]) -> bool {
    head.starts_with(&crate::wire::live::MAGIC)
}
