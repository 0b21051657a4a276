//! The words of an entry in the long history: a copy of a rare record, with what was open around it.
//!
//! An entry starts as one of the open table does, with its version, its thread and its ticks. Its record is a wrapper of
//! the kind [`KEPT`](super::record::kind::KEPT): the words of [`at`], then frames as in a checkpoint, then the record.
//! If that is an exit or an end, the last frame is the call's entry or the span's begin.

pub const STRIDE: usize = 96;
/// The most entries of a history.
pub const MAX_ENTRIES: usize = 1 << 18;
/// The most words of a wrapper.
pub const WRAPPER_WORDS: usize = STRIDE - super::open_entry::RECORD;
/// The words for a thread's name, of which Linux keeps 15 bytes.
pub const NAME_WORDS: usize = 3;

/// Where each part of the wrapper is.
pub mod at {
    pub const SITE: usize = 1;
    /// How long the call or span took, in nanoseconds; 0 for an event.
    pub const DURATION: usize = 2;
    /// How many records the thread had written before this one.
    pub const RECORDS_BEFORE: usize = 3;
    /// The number of the thread on which a span began.
    pub const BEGIN_THREAD: usize = 4;
    /// How many words the frames take.
    pub const FRAME_WORDS: usize = 5;
    pub const TID: usize = 6;
    pub const NAME: usize = 7;
    pub const FRAMES: usize = NAME + super::NAME_WORDS;
}
