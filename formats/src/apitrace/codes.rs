//! The numbers that apitrace defines.

pub(super) const VERSION: u64 = 6;
pub(super) const SNAPPY_MAGIC: [u8; 2] = *b"at";
pub(super) const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The most that apitrace's own reader takes in one chunk, uncompressed.
pub(super) const CHUNK_BYTES: usize = 1 << 20;
pub(super) const PROCESS_NAME: &str = "process.name";

pub(super) mod event {
    pub(crate) const ENTER: u8 = 0;
    pub(crate) const LEAVE: u8 = 1;
}

pub(super) mod detail {
    pub(crate) const END: u8 = 0;
    pub(crate) const ARGUMENT: u8 = 1;
    pub(crate) const RETURNED: u8 = 2;
    /// In the specification, but never written by apitrace.
    pub(crate) const THREAD: u8 = 3;
    pub(crate) const BACKTRACE: u8 = 4;
    pub(crate) const FLAGS: u8 = 5;
    pub(crate) const FLAG_FAKE: u8 = 1;
}

pub(super) mod frame {
    pub(crate) const END: u8 = 0;
    pub(crate) const MODULE: u8 = 1;
    pub(crate) const FUNCTION: u8 = 2;
    pub(crate) const FILE: u8 = 3;
    pub(crate) const LINE: u8 = 4;
    pub(crate) const OFFSET: u8 = 5;
}

pub(super) mod tag {
    pub(crate) const NULL: u8 = 0;
    pub(crate) const FALSE: u8 = 1;
    pub(crate) const TRUE: u8 = 2;
    pub(crate) const NEGATIVE: u8 = 3;
    pub(crate) const UINT: u8 = 4;
    pub(crate) const FLOAT: u8 = 5;
    pub(crate) const DOUBLE: u8 = 6;
    pub(crate) const STRING: u8 = 7;
    pub(crate) const BLOB: u8 = 8;
    pub(crate) const ENUM: u8 = 9;
    pub(crate) const BITMASK: u8 = 10;
    pub(crate) const ARRAY: u8 = 11;
    pub(crate) const STRUCT: u8 = 12;
    pub(crate) const POINTER: u8 = 13;
    pub(crate) const TWO_FORMS: u8 = 14;
    pub(crate) const WIDE_STRING: u8 = 15;
}
