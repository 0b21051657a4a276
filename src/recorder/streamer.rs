//! The writer thread, which streams the rings to the outputs, and how other threads ask things of it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use aftertrace_core::drain::Drain;
use aftertrace_core::ring::FrameSink;
use aftertrace_core::sys::clock;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::frame::FrameKind;

use super::Error;
use super::outputs::{Outputs, Sink};
use crate::capture::shared::Shared;
use crate::sys::Notify;

/// How often the rings are looked at, and the outputs flushed, when nothing wakes the thread.
const INTERVAL: Duration = Duration::from_millis(80);
/// Whoever waits for the outputs gives up when they have taken nothing for this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// Or when it has taken this long in all.
const DEADLINE: Duration = Duration::from_secs(30);

/// What the writer thread shares with the others.
pub(super) struct Streamer {
    shared: &'static Shared,
    asked: AtomicU64,
    /// The last request whose records are in the outputs; all of them, once the thread has ended.
    served: AtomicU64,
    answered: Notify,
    finishing: AtomicBool,
    progress: AtomicU64,
    failure: OnceLock<Error>,
}

impl Streamer {
    pub(super) fn new(shared: &'static Shared) -> Streamer {
        Streamer {
            shared,
            asked: AtomicU64::new(0),
            served: AtomicU64::new(0),
            answered: Notify::default(),
            finishing: AtomicBool::new(false),
            progress: AtomicU64::new(0),
            failure: OnceLock::new(),
        }
    }

    /// Waits until all that has been recorded is in the outputs, and says `false` if they are stalled. It takes no
    /// lock and does not allocate.
    pub(super) fn flush(&self) -> bool {
        // Release: pairs with the acquire in `stream`, whose round then sees this thread's records.
        let request = self.asked.fetch_add(1, Release) + 1;
        self.shared.allocator.background_work.notify_all();
        let start = clock::monotonic_ns();
        let mut moved = (self.progress.load(Relaxed), start);
        loop {
            let rings = self.answered.epoch();
            // Acquire: pairs with the release in `answer`.
            if self.served.load(Acquire) >= request {
                return true;
            }
            let (progress, now) = (self.progress.load(Relaxed), clock::monotonic_ns());
            if progress != moved.0 {
                moved = (progress, now);
            }
            if Duration::from_nanos(now - moved.1) > PATIENCE || Duration::from_nanos(now - start) > DEADLINE {
                return false;
            }
            self.answered.wait(rings, PATIENCE / 8);
        }
    }

    /// As [`flush`](Self::flush), and the outputs end, with the live file's ending.
    pub(super) fn finish(&self) -> bool {
        // Release: pairs with the acquire in `stream`.
        self.finishing.store(true, Release);
        self.flush()
    }

    /// The first failure of an output.
    pub(super) fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// The thread's body.
    pub(super) fn run(&self, sinks: Vec<(String, Sink)>) {
        // A writer that the program gave us may panic; that must release whoever waits, as any failure does.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.stream(sinks))).is_err() {
            self.failure.get_or_init(|| Error::new("an output panicked; no output gets any more records"));
        }
        self.shared.allocator.set_streaming(false, false);
        self.answer(u64::MAX);
    }

    fn stream(&self, sinks: Vec<(String, Sink)>) {
        let (mut drain, mut sink) = (
            Drain::new(self.shared.live, Some(&self.shared.allocator)),
            Watched { outputs: Outputs::default(), progress: &self.progress },
        );
        sinks.into_iter().for_each(|(name, output)| sink.outputs.add(name, output));
        let bell = &self.shared.allocator.background_work;
        let (mut flushed_at, mut flushed_progress) = (Instant::now(), 0);
        while !sink.outputs.is_empty() {
            let rings = bell.epoch();
            // Acquire: these pair with the releases in `flush` and `finish`.
            let (asked, finishing) = (self.asked.load(Acquire), self.finishing.load(Acquire));
            if finishing {
                drain.finish(&mut sink);
                sink.outputs.finish();
                break;
            }
            drain.round(&mut sink);
            let is_asked = asked > self.served.load(Relaxed);
            if is_asked || flushed_at.elapsed() >= INTERVAL {
                flushed_at = Instant::now();
                if std::mem::replace(&mut flushed_progress, self.progress.load(Relaxed)) != flushed_progress {
                    sink.outputs.flush();
                }
            }
            self.note_failure(&mut sink.outputs);
            if is_asked {
                self.answer(asked);
            }
            if !sink.outputs.is_empty() {
                bell.wait(rings, INTERVAL.saturating_sub(flushed_at.elapsed()));
            }
        }
        self.note_failure(&mut sink.outputs);
    }

    fn note_failure(&self, outputs: &mut Outputs) {
        if let Some(failure) = outputs.failure.take() {
            self.failure.get_or_init(|| failure);
        }
    }

    fn answer(&self, request: u64) {
        // Release: pairs with the acquire in `flush`.
        self.served.store(request, Release);
        self.answered.notify_all();
    }
}

/// The outputs, with a count of the frames that they have taken.
struct Watched<'a> {
    outputs: Outputs,
    progress: &'a AtomicU64,
}

impl FrameSink for Watched<'_> {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        self.outputs.frame(kind, words);
        self.progress.fetch_add(1, Relaxed);
    }
}
