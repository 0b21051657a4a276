//! Numbers in the units that people read.

use std::fmt::{self, Display, Formatter};

use aftertrace_core::trace::Nanos;

/// A length of time, to three significant digits.
#[derive(Clone, Copy)]
pub struct DurationText(pub Nanos);

impl Display for DurationText {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (nanos, seconds) = (self.0.0, self.0.0 / 1_000_000_000);
        f.pad(&match nanos {
            0..1_000 => format!("{nanos}ns"),
            1_000..999_500 => three_digits(nanos as f64 / 1e3, "µs"),
            999_500..999_500_000 => three_digits(nanos as f64 / 1e6, "ms"),
            _ if seconds < 120 => three_digits(nanos as f64 / 1e9, "s"),
            _ if seconds < 3_600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
            _ => format!("{}h{:02}m", seconds / 3_600, seconds / 60 % 60),
        })
    }
}

fn three_digits(number: f64, unit: &str) -> String {
    let decimals = usize::from(number < 9.995) + usize::from(number < 99.95);
    format!("{number:.decimals$}{unit}")
}

/// A time since the start of the trace, in seconds.
#[derive(Clone, Copy)]
pub struct Timestamp(pub Nanos);

impl Display for Timestamp {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{:06}", self.0.0 / 1_000_000_000, self.0.0 / 1_000 % 1_000_000))
    }
}

/// An exact count, with commas between thousands.
#[derive(Clone, Copy)]
pub struct Count(pub u64);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut digits = self.0.to_string();
        (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
        f.pad(&digits)
    }
}

/// A size in memory or on disk.
#[derive(Clone, Copy)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let units = [(40, " TiB"), (30, " GiB"), (20, " MiB"), (10, " KiB")];
        f.pad(&match units.into_iter().find(|&(bits, _)| self.0 >> bits > 0) {
            Some((bits, unit)) => three_digits(self.0 as f64 / (1u64 << bits) as f64, unit),
            None => format!("{} B", self.0),
        })
    }
}

/// `1 call` or `2 calls`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", Count(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let shown = [999, 1_000, 9_996, 999_499, 999_500, 119_000_000_000, 3_599_000_000_000, u64::MAX];
        let expected = ["999ns", "1.00µs", "10.0µs", "999µs", "1.00ms", "119s", "59m59s", "5124095h34m"];
        assert_eq!(shown.map(|nanos| DurationText(Nanos(nanos)).to_string()), expected);
        assert_eq!([0, 999, 1_000, 12_345_678].map(|n| Count(n).to_string()), ["0", "999", "1,000", "12,345,678"]);
        assert_eq!([1_023, 1_536, 300 << 20].map(|n| Bytes(n).to_string()), ["1023 B", "1.50 KiB", "300 MiB"]);
    }
}
