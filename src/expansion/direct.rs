//! Writing a record's values straight into the ring, with no buffer in between.

use std::sync::atomic::AtomicU64;

use super::fields::FieldList;
use crate::capture::{COMPILES_IN_CALLER, Payload};

/// So few plain values are never cut, and leave little of a chunk unused.
const MAX_FIELDS: usize = 8;

/// Fields that all have a plain form.
pub(super) struct Direct<'a, L> {
    fields: &'a L,
    max_words: usize,
}

impl<'a, L: FieldList> Direct<'a, L> {
    /// Gives `None` if the fields need the encoder, or if this build does not write directly.
    #[inline(always)]
    pub(super) fn of(fields: &'a L) -> Option<Self> {
        if const { COMPILES_IN_CALLER && L::LEN <= MAX_FIELDS } { Self::new(fields) } else { None }
    }

    #[inline(always)]
    fn new(fields: &'a L) -> Option<Self> {
        Some(Direct { fields, max_words: fields.plain_words()? })
    }
}

impl<L: FieldList> Payload for &Direct<'_, L> {
    #[inline(always)]
    fn max_words(self) -> usize {
        self.max_words
    }

    #[inline(always)]
    fn write(self, into: &[AtomicU64]) -> Option<usize> {
        self.fields.write_plain(0, into, 0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn direct_words(fields: &impl FieldList) -> Option<Vec<u64>> {
        let values = &Direct::new(fields)?;
        let ring = Vec::from_iter((0..values.max_words()).map(|_| AtomicU64::new(u64::MAX)));
        let words = values.write(&ring)?;
        Some(ring.into_iter().take(words).map(AtomicU64::into_inner).collect())
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_words_are_those_of_the_encoder(
            bits: u64, shift in 0..64u32, text in ".{0,24}", truth: bool, letter: char, single: f32, double: f64,
        ) {
            let (unsigned, signed): (u64, i64) = (bits >> shift, bits.cast_signed() >> shift);
            let fields = (unsigned, (&*text, (signed, (truth, (letter, (single, (double, (bits as u8, ()))))))));
            let encoded = fields.encoded(<[u64]>::to_vec);
            prop_assert_eq!(direct_words(&fields), (text.len() <= 64 && unsigned < 1 << 48 && (-1 << 47..1 << 47).contains(&signed)).then_some(encoded));
        }
    }
}
