//! The words and codes that stand for starts, outcomes and causes of loss in every format.

use super::{LossCause, Outcome, Start};

macro_rules! words {
    ($type:ident { $first:ident = $example:literal, $($variant:ident = $word:literal),* $(,)? }) => {
        impl $type {
            /// Every one, each at the place that `as usize` gives. Files hold these places.
            #[doc(hidden)]
            pub const ALL: &[$type] = &[$type::$first, $($type::$variant),*];
            /// The names, in the same order.
            #[doc(hidden)]
            pub const NAMES: &[&str] = &[$example, $($word),*];

            #[doc = concat!("Its name as one word, such as `", $example, "`.")]
            pub const fn name(self) -> &'static str {
                match self {
                    $type::$first => $example,
                    $($type::$variant => $word),*
                }
            }

            /// The one with this name.
            #[doc(hidden)]
            pub fn named(word: &str) -> Option<$type> {
                $type::ALL.iter().copied().find(|each| each.name() == word)
            }
        }
    };
}

words!(Start { Recorded = "recorded", Restored = "restored", Unknown = "unknown", Continued = "continued" });

words!(Outcome {
    Returned = "returned",
    TailCall = "tail_call",
    Unwound = "unwound",
    Cancelled = "cancelled",
    Unknown = "unknown",
    Unfinished = "unfinished",
    Interrupted = "interrupted",
});

words!(LossCause {
    Overwritten = "overwritten",
    NoRoom = "no_room",
    Reentered = "reentered",
    ThreadEnded = "thread_ended",
    Crashing = "crashing",
    Damaged = "damaged",
    Unknown = "unknown",
});

impl Start {
    /// Its name, unless it is the usual one, which formats leave unsaid.
    #[doc(hidden)]
    pub fn remark(self) -> Option<&'static str> {
        (self != Start::Recorded).then_some(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_the_places_in_the_lists() {
        assert!(Start::ALL.iter().map(|&start| start as u8).eq(0..4));
        assert!(Outcome::ALL.iter().map(|&outcome| outcome as u8).eq(0..7));
        assert!(LossCause::ALL.iter().map(|&cause| cause as u8).eq(0..7));
    }
}
