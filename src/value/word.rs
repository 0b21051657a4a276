//! The unit of the buffers that values are encoded into.

use std::mem::MaybeUninit;

/// A word of a buffer, which may not have been written yet.
pub(crate) type Word = MaybeUninit<u64>;
