//! How a number came to have its last value.

use aftertrace_core::trace::Nanos;
use serde::Serialize;

/// The rise or the fall that led to a series' last value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Trend {
    pub from: f64,
    pub to: f64,
    pub from_ns: u64,
    pub to_ns: u64,
    pub per_second: f64,
}

impl Trend {
    /// Gives `None` if the last value is within a tenth, or within `noise`, of all earlier ones.
    pub fn of(points: &[(Nanos, f64)], noise: f64) -> Option<Trend> {
        let mirrored: Vec<_> = points.iter().map(|&(time, value)| (time, -value)).collect();
        let (rise, fall) = (rise(points, noise), rise(&mirrored, noise));
        let (start, end) = rise.into_iter().chain(fall).max()?;
        let ((from_time, from), (to_time, to)) = (points[start], points[end]);
        let per_second = (to - from) / seconds(to_time.since(from_time));
        Some(Trend { from, to, from_ns: from_time.0, to_ns: to_time.0, per_second })
    }

    pub fn duration(&self) -> Nanos {
        Nanos(self.to_ns - self.from_ns)
    }
}

pub fn seconds(time: Nanos) -> f64 {
    time.0 as f64 / 1e9
}

/// The indexes at which the rise to the last value started and ended. Flat stretches before and after it are left out, so
/// that its rate is the one at which the number really grew.
fn rise(points: &[(Nanos, f64)], noise: f64) -> Option<(usize, usize)> {
    let (last, lowest) = (points.last()?.1, points.iter().map(|point| point.1).fold(f64::INFINITY, f64::min));
    let total = Some(last - lowest).filter(|&total| total > noise.max(last.abs().max(lowest.abs()) / 10.0))?;
    let middle = points.iter().rposition(|point| point.1 <= last - total / 2.0)?;
    let end = middle + points[middle..].iter().position(|point| point.1 >= last - total / 100.0)?;
    let gain = |start: usize| points[end].1 - points[start].1;
    let time = |start: usize| seconds(points[end].0.since(points[start].0));
    // The rise reaches back as far as the number grew at least half as fast as in its upper half.
    let surplus = |start: usize| gain(start) - time(start) * gain(middle) / time(middle) / 2.0;
    Some(((0..=middle).max_by(|&a, &b| surplus(a).total_cmp(&surplus(b)))?, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trend(value: impl Fn(u64) -> u64) -> Option<(f64, f64, f64)> {
        let points: Vec<_> = (0..=1000).map(|second| (Nanos(second * 1_000_000_000), value(second) as f64)).collect();
        Trend::of(&points, 4.0).map(|trend| (trend.from, trend.to, trend.per_second))
    }

    #[test]
    fn the_rate_is_that_of_the_last_change_without_the_flat_stretches_around_it() {
        assert_eq!(trend(|second| 100 + 40 * (second.clamp(900, 910) - 900)), Some((100.0, 500.0, 40.0)));
        let starts_and_later_leaks = |second: u64| 50 * second.min(4) + 10 * (second.max(970) - 970);
        assert_eq!(trend(starts_and_later_leaks), Some((200.0, 500.0, 10.0)));
        assert_eq!(trend(|second| if second < 990 { second } else { 300 }), Some((989.0, 300.0, -689.0)));
        assert_eq!(trend(|second| 500 + second % 7), None);
        assert_eq!(trend(|second| second % 4), None);
    }
}
