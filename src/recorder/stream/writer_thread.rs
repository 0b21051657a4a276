//! The writer thread, which streams the rings to the outputs.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aftertrace_core::drain::Drain;
use aftertrace_core::ring::FrameSink;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::frame::FrameKind;

use super::flush::{FlushRequests, Request};
use super::outputs::{Outputs, Sink};
use crate::capture::shared::Shared;
use crate::recorder::error::Error;

/// How often the rings are copied, and the outputs flushed, when nothing wakes the thread.
const INTERVAL: Duration = Duration::from_millis(80);
/// A thread that waits for the outputs gives up when they have taken nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// It also gives up when it has waited this long in all.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(30);

/// What the writer thread shares with the other threads.
pub(crate) struct WriterThread {
    shared: &'static Shared,
    requests: FlushRequests,
    /// How many frames the outputs have taken. It tells a slow output from a stalled one.
    frames: AtomicU64,
    /// The first failure of an output. Only the writer thread sets it, so nobody blocks on it.
    failure: OnceLock<Error>,
}

impl WriterThread {
    pub(crate) fn new(shared: &'static Shared) -> WriterThread {
        WriterThread { shared, requests: FlushRequests::default(), frames: AtomicU64::new(0), failure: OnceLock::new() }
    }

    /// Waits until all that has been recorded is in the outputs, and says `false` if they are stalled. It takes no
    /// lock and does not allocate.
    pub(crate) fn flush(&self) -> bool {
        let start = Instant::now();
        let (mut frames, mut last_progress) = (self.frames.load(Relaxed), start);
        self.requests.flush(&self.shared.allocator.background_work, || {
            if std::mem::replace(&mut frames, self.frames.load(Relaxed)) != frames {
                last_progress = Instant::now();
            }
            last_progress.elapsed() > STALL_TIMEOUT || start.elapsed() > TOTAL_TIMEOUT
        })
    }

    /// As [`flush`](Self::flush), and then the outputs end, with the ending that the live file has.
    pub(crate) fn finish(&self) -> bool {
        self.requests.request_finish();
        self.flush()
    }

    /// Gives the first failure of an output, if there was one.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The thread's body.
    pub(crate) fn run(&self, sinks: Vec<(String, Sink)>) {
        // A writer that the program gave us may panic. That must release waiting threads, as any failure does.
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.stream(sinks))).is_err() {
            self.failure.get_or_init(|| Error::new("an output panicked; no output gets any more records"));
        }
        self.shared.allocator.set_streaming(false, false);
        self.requests.close();
    }

    fn stream(&self, sinks: Vec<(String, Sink)>) {
        let mut drain = Drain::new(self.shared.live, Some(&self.shared.allocator));
        let mut sink = CountingSink { outputs: Outputs::default(), frames: &self.frames };
        sinks.into_iter().for_each(|(name, output)| sink.outputs.add(name, output));
        let (mut flushed_at, mut flushed_frames) = (Instant::now(), 0);
        self.requests.serve(&self.shared.allocator.background_work, |request| {
            if request == Request::Finish {
                drain.finish(&mut sink);
                sink.outputs.finish();
            } else if !sink.outputs.is_empty() {
                drain.round(&mut sink);
            }
            if request == Request::Flush || flushed_at.elapsed() >= INTERVAL {
                flushed_at = Instant::now();
                if std::mem::replace(&mut flushed_frames, self.frames.load(Relaxed)) != flushed_frames {
                    sink.outputs.flush();
                }
            }
            if let Some(failure) = sink.outputs.failure.take() {
                self.failure.get_or_init(|| failure);
            }
            (!sink.outputs.is_empty()).then(|| INTERVAL.saturating_sub(flushed_at.elapsed()))
        });
    }
}

/// The outputs, with a count of the frames that they have taken.
struct CountingSink<'a> {
    outputs: Outputs,
    frames: &'a AtomicU64,
}

impl FrameSink for CountingSink<'_> {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        self.outputs.frame(kind, words);
        self.frames.fetch_add(1, Relaxed);
    }
}
