//! The bytes of values, records, chunks and frames. No I/O, and no import from the rest of the crate.
#![forbid(unsafe_code)]

pub(crate) mod value;
