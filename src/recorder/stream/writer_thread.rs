//! The writer thread, which streams the rings to the outputs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use aftertrace_core::drain::Drain;
use aftertrace_core::ring::FrameSink;
use aftertrace_core::sys::Stopwatch;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::frame::FrameKind;

use super::flush::{FlushRequests, Request};
use super::opening::OutputPlan;
use super::outputs::Outputs;
use crate::capture::shared::Shared;
use crate::recorder::background::{Spawner, Table};
use crate::recorder::budget;
use crate::recorder::error::{Error, warn};
use crate::recorder::polling::poll_for;
use crate::sys::stderr;

/// How often the rings are copied, and the outputs flushed, when nothing wakes the thread.
const INTERVAL: Duration = Duration::from_millis(80);
/// A thread that waits for the outputs gives up when they have taken nothing for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
/// It also gives up when it has waited this long in all.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long `init` waits for the outputs to be opened. Inside a library's constructor, a new thread may be unable to run.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
/// How many frames pass between two looks at the memory that is left. They hold a quarter of a MiB at most.
const FRAMES_PER_MEMORY_CHECK: u64 = 16;
const OUT_OF_MEMORY: &str = "the process is out of memory; no output gets any more records";

/// What the writer thread shares with the other threads.
pub(crate) struct WriterThread {
    shared: &'static Shared,
    requests: FlushRequests,
    /// How many frames the outputs have taken. It tells a slow output from a stalled one.
    frames: AtomicU64,
    /// What went wrong in opening the outputs; or `None`, if `init` gave up waiting to hear it.
    opened: OnceLock<Option<Vec<Error>>>,
    /// The first failure of an output. Only the writer thread sets it, so nobody blocks on it.
    failure: OnceLock<Error>,
    is_out_of_memory: AtomicBool,
}

impl WriterThread {
    pub(crate) fn new(shared: &'static Shared) -> WriterThread {
        WriterThread {
            shared,
            requests: FlushRequests::default(),
            frames: AtomicU64::new(0),
            opened: OnceLock::new(),
            failure: OnceLock::new(),
            is_out_of_memory: AtomicBool::new(false),
        }
    }

    /// Starts the thread, waits until it has opened the outputs, and gives what went wrong. The thread calls `first`
    /// before anything else.
    pub(crate) fn start(
        &'static self,
        spawner: &Spawner,
        plan: OutputPlan,
        waits: bool,
        first: impl FnOnce() + Send + 'static,
    ) -> Vec<Error> {
        self.shared.allocator.set_streaming(true, waits);
        let spawned = spawner.spawn(c"aftertrace-out", plan.table(), move |table| {
            first();
            self.run(plan, table);
        });
        if let Err(error) = spawned {
            self.release_waiters();
            return vec![error];
        }
        poll_for(OPEN_TIMEOUT, || self.opened.get());
        self.opened.get_or_init(|| None).clone().unwrap_or_default()
    }

    /// Waits until all that has been recorded is in the outputs, and says `false` if they are stalled. It takes no
    /// lock and does not allocate.
    pub(crate) fn flush(&self) -> bool {
        let mut stopwatch = Stopwatch::start();
        let (mut frames, mut last_progress) = (self.frames.load(Relaxed), Duration::ZERO);
        self.requests.flush(&self.shared.allocator.background_work, || {
            let waited = stopwatch.elapsed();
            if std::mem::replace(&mut frames, self.frames.load(Relaxed)) != frames {
                last_progress = waited;
            }
            waited > last_progress + STALL_TIMEOUT || waited > TOTAL_TIMEOUT
        })
    }

    /// As [`flush`](Self::flush), and then the outputs end, with the ending that the live file has.
    pub(crate) fn finish(&self) -> bool {
        self.requests.request_finish();
        self.flush()
    }

    /// Gives the first failure of an output, if there was one.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let out_of_memory = || self.is_out_of_memory.load(Relaxed).then(|| Error::new(OUT_OF_MEMORY));
        self.failure.get().cloned().or_else(out_of_memory).map_or(Ok(()), Err)
    }

    /// Says that the outputs have ended for lack of memory, and releases the threads that wait for them. It does not
    /// allocate.
    pub(crate) fn give_up_for_memory(&self) {
        self.is_out_of_memory.store(true, Relaxed);
        stderr::write(b"aftertrace: the process is out of memory; no output gets any more records\n");
        self.release_waiters();
    }

    fn release_waiters(&self) {
        self.shared.allocator.set_streaming(false, false);
        self.requests.close();
    }

    /// The thread's body.
    fn run(&self, plan: OutputPlan, table: Table) {
        let open_and_stream = || {
            let is_strict = plan.is_strict;
            let (outputs, problems) = plan.open(table);
            // The locks are released before `try_init` returns its error, because the program may try again at once.
            let outputs = (!is_strict || problems.is_empty()).then_some(outputs);
            if let Err(unheard) = self.opened.set(Some(problems)) {
                unheard.into_iter().flatten().for_each(warn);
            }
            if let Some(outputs) = outputs {
                self.stream(outputs);
            }
        };
        // A writer that the program gave us may panic. That must release waiting threads, as any failure does.
        if catch_unwind(AssertUnwindSafe(open_and_stream)).is_err() {
            warn(self.failure.get_or_init(|| Error::new("an output panicked; no output gets any more records")));
        }
        self.release_waiters();
    }

    fn stream(&self, mut outputs: Outputs) {
        outputs.open_the_rest();
        if budget::is_short_of_memory() {
            return self.give_up_for_memory();
        }
        let mut drain = Drain::new(self.shared.live, Some(&self.shared.allocator));
        let mut sink = CountingSink { outputs, frames: &self.frames, is_short_of_memory: false };
        // The first round is flushed at once, so that an early kill leaves files that can be read.
        let (mut flush_at, mut flushed_frames) = (Instant::now(), 0);
        self.requests.serve(&self.shared.allocator.background_work, |request| {
            sink.is_short_of_memory = budget::is_short_of_memory();
            if !sink.is_short_of_memory && !sink.outputs.is_empty() {
                if request == Request::Finish { drain.finish(&mut sink) } else { drain.round(&mut sink) }
            }
            if sink.is_short_of_memory {
                return None;
            }
            if request == Request::Finish {
                sink.outputs.finish();
            } else if request == Request::Flush || Instant::now() >= flush_at {
                flush_at = Instant::now() + INTERVAL;
                if std::mem::replace(&mut flushed_frames, self.frames.load(Relaxed)) != flushed_frames {
                    sink.outputs.flush();
                }
            }
            if let Some(failure) = sink.outputs.failure.take() {
                self.failure.get_or_init(|| failure);
            }
            (!sink.outputs.is_empty()).then(|| flush_at.saturating_duration_since(Instant::now()))
        });
        if sink.is_short_of_memory {
            drop(sink);
            self.give_up_for_memory();
        }
    }
}

/// The outputs, with a count of the frames that they have taken. They take none once memory is short.
struct CountingSink<'a> {
    outputs: Outputs,
    frames: &'a AtomicU64,
    is_short_of_memory: bool,
}

impl FrameSink for CountingSink<'_> {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        if !self.is_short_of_memory {
            self.outputs.frame(kind, words);
            let taken = self.frames.fetch_add(1, Relaxed) + 1;
            self.is_short_of_memory = taken.is_multiple_of(FRAMES_PER_MEMORY_CHECK) && budget::is_short_of_memory();
        }
    }

    fn set_behind(&mut self, is_behind: bool) {
        self.outputs.set_behind(is_behind);
    }
}
