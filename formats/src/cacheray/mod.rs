//! Cacheray's memory trace.
//!
//! ```text
//! read, write   u8 0 or 1 (+ 0x40 atomic, + 0x80 unaligned), u64 address, u8 size, u64 thread
//! type added    u8 2, u64 address, u64 thread, u32 size of an element, u32 count, u32 length, the type's name
//! type removed  u8 3, u64 address, u64 thread
//! ```
//!
//! Integers are little-endian. There is no header, signature or time. The types' fields are in a JSON file for
//! Cacheray's simulator, which the writer puts at `PATH.types.json`.

mod read;
mod record;
mod types;
mod write;

pub use read::Reader;
pub use write::Writer;
