//! The numbers that a trace is made of, each with a type of its own.

use std::num::NonZeroU64;

/// Nanoseconds: a time since the start of the trace, or a length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    /// The time from `earlier` to this, or zero if `earlier` is later.
    pub const fn since(self, earlier: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A [`Site`](super::Site) in the catalog. Ids are small and count from 1, so they can index a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

impl SiteId {
    /// Stands for a site that the trace does not name.
    pub const UNKNOWN: SiteId = SiteId(0);

    /// The id as an index.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A [`Thread`](super::Thread) in the catalog. Ids count from 0 without gaps, so they can index a table.
///
/// The number to show to people is [`Thread::number`](super::Thread::number).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

impl ThreadId {
    /// The id as an index.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// This thread's entry in `table`, which grows to hold it.
    #[inline]
    pub fn entry<T: Default>(self, table: &mut Vec<T>) -> &mut T {
        if self.index() >= table.len() {
            table.resize_with(self.index() + 1, T::default);
        }
        &mut table[self.index()]
    }
}

/// A span. No two spans of one trace share an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(pub NonZeroU64);

impl SpanId {
    /// The span with this number; 0 means none.
    pub fn new(number: u64) -> Option<SpanId> {
        NonZeroU64::new(number).map(SpanId)
    }

    /// The span's number.
    pub const fn get(self) -> u64 {
        self.0.get()
    }
}
