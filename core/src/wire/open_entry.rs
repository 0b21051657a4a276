//! An entry of the open table: a copy of the record that began a span or an annotation.

/// Odd while the entry is being written.
pub const VERSION: usize = 0;
/// 0 if the entry is free; else the thread's number, or [`PENDING`] with a span's id.
pub const THREAD: usize = 1;
/// In a pending entry, it holds the address of the begin record, which means nothing outside the process.
pub const TICKS: usize = 2;
pub const RECORD: usize = 3;
pub const STRIDE: usize = 32;
/// When the entries run out, spans get small ones, which have room for one word of values.
pub const SMALL_STRIDE: usize = 8;
/// The span is open, and its begin record is still only in its thread's current chunk. If the entry's record is of
/// this span, it has the values that were recorded after the begin; otherwise it is left over, and means nothing.
pub const PENDING: u64 = 1 << 63;
