//! Seeded random traces.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

pub use crate::synthetic::{Step, build};

/// Settings for `proptest!`: seeded, and quick.
pub fn config() -> Config {
    Config { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let gap = prop_oneof![20 => 0..2_000u64, 2 => 0..1u64 << 29, 1 => 0..1u64 << 34];
    prop::collection::vec((any::<u8>(), 0..3u8, gap, any::<u64>()), 0..200)
}
