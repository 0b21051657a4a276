//! Timeouts that do not run out while the whole process is stopped.

use std::time::{Duration, Instant};

/// A longer gap between two readings means that the process was stopped, frozen or starved, and so was the thread that
/// it waits for.
const LONGEST_GAP: Duration = Duration::from_millis(400);

/// Measures how long a thread has waited for another. Read it at least four times a second. A signal handler may use it.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    read_at: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    /// Starts at zero.
    pub fn start() -> Stopwatch {
        Stopwatch { read_at: Instant::now(), elapsed: Duration::ZERO }
    }

    /// The time since the start, without the stretches in which the process did not run.
    pub fn elapsed(&mut self) -> Duration {
        let before = std::mem::replace(&mut self.read_at, Instant::now());
        self.elapsed += self.read_at.duration_since(before).min(LONGEST_GAP);
        self.elapsed
    }
}
