//! Choosing how to pack the next piece of a stream.
//!
//! A writer that keeps up packs thoroughly. One that has fallen behind uses whichever way has lately taken less time,
//! writing included: on a slow output, packing less would only lose more records.

use std::time::Duration;

/// The weight of the latest piece in an estimate.
const WEIGHT: f32 = 1.0 / 16.0;
/// The estimate of the way that is not in use shrinks by this with each piece, so that it is tried again some time.
const DECAY: f32 = 1.0 - 1.0 / 512.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Packing {
    Thorough = 0,
    Quick = 1,
}

#[derive(Default)]
pub(super) struct PackingChoice {
    pub(super) is_behind: bool,
    /// For each way, the nanoseconds that a word takes to pack and write.
    estimates: [Option<f32>; 2],
}

impl PackingChoice {
    pub(super) fn next(&self) -> Packing {
        let [thorough, quick] = self.estimates;
        if self.is_behind && quick <= thorough { Packing::Quick } else { Packing::Thorough }
    }

    /// Notes how long a piece of `words` words took while the writer was behind.
    pub(super) fn note(&mut self, packing: Packing, words: usize, took: Duration) {
        let (used, cost) = (packing as usize, took.as_nanos() as f32 / words.max(1) as f32);
        self.estimates[used] = Some(self.estimates[used].map_or(cost, |old| old + WEIGHT * (cost - old)));
        self.estimates[1 - used] = self.estimates[1 - used].map(|old| old * DECAY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a thousand pieces are packed quickly, if the two ways take these microseconds.
    fn quick_pieces(choice: &mut PackingChoice, microseconds: [u64; 2]) -> usize {
        let mut piece = || {
            let packing = choice.next();
            choice.note(packing, 2048, Duration::from_micros(microseconds[packing as usize]));
            packing
        };
        (0..1000).filter(|_| piece() == Packing::Quick).count()
    }

    #[test]
    fn a_writer_that_is_behind_packs_less_only_while_that_saves_time() {
        let mut choice = PackingChoice::default();
        assert_eq!(quick_pieces(&mut choice, [14, 7]), 0);
        choice.is_behind = true;
        assert!(quick_pieces(&mut choice, [14, 7]) > 950);
        assert!(quick_pieces(&mut choice, [200, 450]) < 100);
    }
}
