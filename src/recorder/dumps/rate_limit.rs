//! The limit on how often triggers and caught panics write dumps.

use std::time::{Duration, Instant};

const BURST: u32 = 3;
const REFILL: Duration = Duration::from_secs(60);

/// A token bucket that allows a few dumps at once, and then one a minute.
#[derive(Default)]
pub(super) struct RateLimit {
    /// When the bucket will be full again.
    full_at: Option<Instant>,
}

impl RateLimit {
    pub(super) fn has_token(&self, now: Instant) -> bool {
        self.full_at.is_none_or(|full| full <= now + (BURST - 1) * REFILL)
    }

    /// Takes a token, and says whether there was one.
    pub(super) fn take_token(&mut self, now: Instant) -> bool {
        let allowed = self.has_token(now);
        if allowed {
            self.full_at = Some(self.full_at.map_or(now, |full| full.max(now)) + REFILL);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_allows_three_at_once_and_then_one_a_minute() {
        let (mut limit, start) = (RateLimit::default(), Instant::now());
        let seconds = [0, 0, 1, 2, 59, 60, 61, 120, 1000, 1000, 1000, 1000];
        let allowed = seconds.map(|second| u8::from(limit.take_token(start + Duration::from_secs(second))));
        assert_eq!(allowed, [1, 1, 1, 0, 0, 1, 0, 1, 1, 1, 1, 0]);
    }
}
