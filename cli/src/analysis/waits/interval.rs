//! A stretch of time.

use aftertrace_core::trace::Nanos;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interval {
    pub from: Nanos,
    pub to: Nanos,
}

impl Interval {
    pub fn length(self) -> Nanos {
        self.to.since(self.from)
    }

    /// The part that lies in `other` too. It has no length if there is none.
    pub fn within(self, other: Interval) -> Interval {
        let from = self.from.max(other.from);
        Interval { from, to: self.to.min(other.to).max(from) }
    }

    /// Whether it covers at least a third of `other`.
    pub fn is_much_of(self, other: Interval) -> bool {
        self.within(other).length().0 > other.length().0 / 3
    }
}

pub const fn millis(count: u64) -> Nanos {
    Nanos(count * 1_000_000)
}
