//! The names and codes that stand for the variants of the model's enums in every format.

use super::record::{LossCause, Outcome, Start};
use super::site::SiteKind;

/// Gives an enum without fields `ALL`, `NAMES`, `name` and `named`. List the variants in the order of their codes.
#[doc(hidden)]
#[macro_export]
macro_rules! variant_names {
    ($(#[$attribute:meta])* $visibility:vis enum $type:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$attribute])* $visibility enum $type { $($(#[$doc])* $variant,)* }
        $crate::variant_names!($type { $($variant = $word),* });
    };
    ($type:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        impl $type {
            /// Every variant, at the index that `as usize` gives. Files hold these indexes.
            #[doc(hidden)]
            pub const ALL: &[$type] = &[$($type::$variant),*];
            /// The names, in the same order.
            #[doc(hidden)]
            pub const NAMES: &[&str] = &[$($word),*];

            #[doc = concat!("Its name as one word:", $(" `", $word, "`",)* ".")]
            pub const fn name(self) -> &'static str {
                match self {
                    $($type::$variant => $word),*
                }
            }

            /// The variant with this name.
            #[doc(hidden)]
            pub fn named(word: &str) -> Option<$type> {
                $type::NAMES.iter().position(|&name| name == word).map(|index| $type::ALL[index])
            }
        }
    };
}

variant_names!(Start { Recorded = "recorded", Restored = "restored", Unknown = "unknown", Continued = "continued", Kept = "kept" });

variant_names!(Outcome {
    Returned = "returned",
    TailCall = "tail_call",
    Unwound = "unwound",
    Cancelled = "cancelled",
    Unknown = "unknown",
    Unfinished = "unfinished",
    Interrupted = "interrupted",
});

variant_names!(LossCause {
    Overwritten = "overwritten",
    NoRoom = "no_room",
    Reentered = "reentered",
    ThreadEnded = "thread_ended",
    Crashing = "crashing",
    Damaged = "damaged",
    Unknown = "unknown",
});

variant_names!(SiteKind {
    Function = "function",
    Scope = "scope",
    Async = "async",
    Span = "span",
    Event = "event",
    Struct = "struct",
    Variant = "variant",
    Flags = "flags",
    Type = "type",
    FramesNotKept = "frames_not_kept",
});

impl Start {
    /// Its name, or `None` for [`Start::Recorded`], which formats do not write.
    #[doc(hidden)]
    pub fn name_if_unusual(self) -> Option<&'static str> {
        (self != Start::Recorded).then_some(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_the_places_in_the_lists() {
        assert!(Start::ALL.iter().map(|&start| start as u8).eq(0..5));
        assert!(Outcome::ALL.iter().map(|&outcome| outcome as u8).eq(0..7));
        assert!(LossCause::ALL.iter().map(|&cause| cause as u8).eq(0..7));
        assert!(SiteKind::ALL.iter().map(|&kind| kind as u8).eq(0..10));
    }
}
