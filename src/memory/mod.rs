//! Memory records: reads and writes, the types of ranges of addresses, and the allocator's blocks.
//!
//! The commands `aftertrace cache`, `sharing` and `heap` report on them. [`read`] and [`write`](fn@write) mark accesses
//! by hand; `aftertrace run --instrument memory` has the compiler mark them all.

mod access;
mod alloc;
mod annotation;
mod impls;
pub(crate) mod layout;
mod live_bytes;

pub use alloc::Alloc;

pub use access::{Place, read, write};
/// Implements [`Layout`](trait@Layout): puts the names, offsets and sizes of a struct's fields in the trace.
pub use aftertrace_macros::Layout;
pub use annotation::{Annotation, annotate};
pub use layout::Layout;
pub(crate) use live_bytes::live_bytes;
