//! Setting a gauge. Its current value is a word of the live file, which the maintenance thread samples.

use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::{Live, ObservedEntry};
use aftertrace_core::wire::observed::{self, ABSENT, GAUGE_NAME_WORDS, GAUGE_VALUE, Gap, KEY, Topic};
use aftertrace_core::wire::text;

use super::callsite::installed_filter;
use super::shared;

/// A gauge's name. All uses of one name set the same gauge.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    name: &'static str,
    key: u64,
}

impl Gauge {
    /// The gauge with this name.
    pub const fn named(name: &'static str) -> Gauge {
        assert!(name.len() <= (GAUGE_NAME_WORDS - 1) * 8, "the name of a gauge has at most 96 bytes");
        Gauge { name, key: observed::key(0, name.as_bytes()) }
    }

    /// Whether gauges are being recorded.
    #[inline(always)]
    pub fn is_recorded() -> bool {
        !cfg!(aftertrace_off) && installed_filter().is_some()
    }

    /// Sets the current value.
    #[inline]
    pub fn set(&self, value: impl GaugeValue) {
        self.set_number(value.to_f64());
    }

    fn set_number(&self, value: f64) {
        let Some(live) = shared::get().map(|shared| &shared.live) else { return };
        // One NaN has the bits that stand for no value.
        let bits = if value.to_bits() == ABSENT { f64::NAN.to_bits() } else { value.to_bits() };
        let table = live.observed(Topic::Gauges);
        let home = (((self.key >> 32) * table.capacity() as u64) >> 32) as usize;
        match table.get(home).filter(|entry| entry.word(KEY).load(Relaxed) == self.key) {
            Some(entry) => entry.word(GAUGE_VALUE).store(bits, Relaxed),
            None => self.set_slowly(live, home, bits),
        }
    }

    #[cold]
    fn set_slowly(&self, live: &Live<'_>, home: usize, bits: u64) {
        // The table has had its memory since the start.
        let Some(claim) = live.observed(Topic::Gauges).claim(self.key, home, |_| true) else {
            return live.note_gap(Gap::GaugesFull);
        };
        claim.entry.word(GAUGE_VALUE).store(bits, Relaxed);
        if claim.is_new {
            claim.entry.publish(GAUGE_VALUE + 1, text::encode(self.name, GAUGE_NAME_WORDS));
        }
    }
}

/// The key and the current value of a gauge that has been set.
pub(crate) fn current_gauge(entry: ObservedEntry<'_>) -> Option<[u64; 2]> {
    let mut words = [[0; 8]; GAUGE_VALUE + 1 + GAUGE_NAME_WORDS];
    entry.read(&mut words).filter(|state| state.words() > 0)?;
    Some([KEY, GAUGE_VALUE].map(|at| u64::from_le_bytes(words[at])))
}

/// A number that a gauge can have.
#[diagnostic::on_unimplemented(message = "a gauge takes an integer or a float, not `{Self}`")]
pub trait GaugeValue {
    /// The nearest float.
    fn to_f64(&self) -> f64;
}

impl<T: GaugeValue + ?Sized> GaugeValue for &T {
    #[inline]
    fn to_f64(&self) -> f64 {
        T::to_f64(self)
    }
}

macro_rules! gauge_values {
    ($($number:ty)*) => {$(
        impl GaugeValue for $number {
            #[inline]
            fn to_f64(&self) -> f64 {
                *self as f64
            }
        }
    )*};
}

gauge_values!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f32 f64);
