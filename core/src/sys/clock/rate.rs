//! Converting between ticks and nanoseconds.

use crate::wire::status::SyncPoint;

/// The length of a tick, as nanoseconds times 2^32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TickRate(pub u64);

impl TickRate {
    /// The rate of a clock that counts nanoseconds.
    pub const NANOSECONDS: TickRate = TickRate(1 << 32);

    /// The rate at which `ticks` take `nanoseconds`, if there are any ticks.
    pub fn new(nanoseconds: u64, ticks: u64) -> Option<TickRate> {
        (u128::from(nanoseconds) << 32).checked_div(ticks.into()).map(|rate| TickRate(rate as u64))
    }

    /// The average rate between two sync points.
    pub fn between(from: SyncPoint, to: SyncPoint) -> Option<TickRate> {
        TickRate::new(to.monotonic_ns.saturating_sub(from.monotonic_ns), to.ticks.0.saturating_sub(from.ticks.0))
    }

    /// How many nanoseconds `ticks` take.
    #[inline]
    pub fn nanoseconds(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.0)) >> 32) as u64
    }

    /// How many ticks `nanoseconds` take, modulo 2^64.
    pub fn ticks(self, nanoseconds: u64) -> u64 {
        ((u128::from(nanoseconds) << 32) / u128::from(self.0.max(1))) as u64
    }
}
