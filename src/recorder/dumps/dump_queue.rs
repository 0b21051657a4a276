//! The dumps that the program does not wait for: those of slow and stuck calls, and of caught panics.
//!
//! The maintenance thread writes them, and the thread that ends the recording writes those that are left.

use std::path::PathBuf;
use std::sync::PoisonError;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use aftertrace_core::native::cause_words;
use aftertrace_core::store::draft::tag;
use aftertrace_core::store::{Draft, DumpKind};
use aftertrace_core::trace::{Cause, Nanos, SiteId};
use aftertrace_core::wire::status::EndingBlock;
use parking_lot::{Mutex, MutexGuard};

use super::dump_writer::DumpWriter;
use super::panics::Panic;
use super::rate_limit::RateLimit;
use super::stuck::StuckWatch;
use crate::recorder::config::WhenFull;
use crate::recorder::error::{Error, warn};
use crate::recorder::polling::poll_for;
use crate::sys::thread;

/// A panic that the process outlives for this long counts as caught.
const CAUGHT_AFTER: Duration = Duration::from_secs(1);
/// The most time in a panic hook that does not count towards that.
const HOOK_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an exit waits for a dump that is being written.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
/// What a failed dump means for the user.
const CONSEQUENCE: &str = "triggers and caught panics leave no dumps";

pub(crate) struct DumpQueue {
    writer: &'static DumpWriter,
    /// Panicking threads take this lock, also in a forked child, so it is the standard library's and is held briefly.
    inbox: std::sync::Mutex<PanicInbox>,
    /// How many threads are in the program's panic hook, which can take seconds to print a backtrace.
    running_hooks: AtomicU32,
    /// How many times the rings are frozen for panics that have no dump yet.
    freezes: AtomicU32,
    /// This lock is held while a dump is written.
    worker: Mutex<Worker>,
    /// A forked child must never park on `worker`: another of the parent's threads may have held the lock of
    /// parking_lot's global table at the fork.
    may_park: bool,
}

#[derive(Default)]
struct PanicInbox {
    limit: RateLimit,
    /// A panic that waits for its dump, and whether the rings are frozen for it.
    waiting: Option<(Panic, bool)>,
}

/// The state of whichever thread is writing the queue's dumps.
pub(crate) struct Worker {
    writer: &'static DumpWriter,
    is_closed: bool,
    has_missed_live_file: bool,
    trigger_limit: RateLimit,
    stuck: StuckWatch,
    undecided: Option<UndecidedPanic>,
    /// The serial and the dump of the last panic that was published as caught.
    caught: Option<(u64, PathBuf)>,
}

/// The dump of a panic that may yet turn out to be fatal.
struct UndecidedPanic {
    serial: u64,
    draft: Result<Draft, Error>,
    written: Instant,
    /// From when the process counts as outliving the panic.
    counts_from: Instant,
}

impl DumpQueue {
    pub(crate) fn new(writer: &'static DumpWriter, is_forked_child: bool) -> DumpQueue {
        let worker = Worker {
            writer,
            is_closed: false,
            has_missed_live_file: false,
            trigger_limit: RateLimit::default(),
            stuck: StuckWatch::default(),
            undecided: None,
            caught: None,
        };
        let (inbox, running_hooks, freezes) = Default::default();
        DumpQueue { writer, inbox, running_hooks, freezes, worker: Mutex::new(worker), may_park: !is_forked_child }
    }

    /// Asks for the dump of a panic that may yet be caught. Unless the queue `is_polled`, that dump waits for the exit.
    pub(crate) fn post_panic(&self, panic: Panic, is_polled: bool) {
        let (recording, mut inbox) = (self.writer.recording, self.inbox());
        if inbox.waiting.is_some() || !inbox.limit.take_token(Instant::now()) {
            return self.writer.suppress_panic(panic.serial);
        }
        // A panic on the main thread is likely fatal, so the records before it matter more than those after it.
        let is_main_thread = thread::tid() == u64::from(recording.stem.pid);
        let freezes = is_polled && is_main_thread && recording.settings.when_full == WhenFull::Overwrite;
        if freezes {
            recording.shared.allocator.freeze();
            // Release: pairs with the acquire in `thaw_once`, so that no thaw comes before its freeze.
            self.freezes.fetch_add(1, Release);
        }
        inbox.waiting = Some((panic, freezes));
        recording.shared.allocator.background_work.notify_all();
    }

    /// Runs the program's panic hook. The time that it takes is no sign that the panic was caught.
    pub(crate) fn during_panic_hook(&self, hook: impl FnOnce()) {
        self.running_hooks.fetch_add(1, Relaxed);
        hook();
        self.running_hooks.fetch_sub(1, Relaxed);
    }

    /// Writes the dumps that are due. Slow calls beyond the rate limit are collected only on a heartbeat, so that a
    /// storm of them does not keep waking the maintenance thread.
    pub(crate) fn poll(&self, is_heartbeat: bool) {
        let Some(mut worker) = self.worker.try_lock().filter(|worker| !worker.is_closed) else { return };
        let shared = self.writer.recording.shared;
        self.draft_waiting_panic(&mut worker, None);
        // The wait is bounded, because in a storm of panics some thread is always in the hook.
        let is_in_hook = self.running_hooks.load(Relaxed) > 0;
        if let Some(panic) = worker.undecided.as_mut().filter(|it| is_in_hook && it.written.elapsed() < HOOK_TIMEOUT) {
            panic.counts_from = Instant::now();
        }
        if worker.undecided.as_ref().is_some_and(|panic| panic.counts_from.elapsed() > CAUGHT_AFTER) {
            worker.publish_caught_panic();
        }
        if is_heartbeat || worker.trigger_limit.has_token(Instant::now()) {
            worker.dump_slow_call();
        }
        if shared.has_stuck_limits.load(Relaxed) {
            for ending in worker.stuck.poll(shared.live) {
                worker.dump_trigger(&ending, DumpKind::Stuck);
            }
        }
        if is_heartbeat {
            worker.warn_of_missing_live_file();
        }
    }

    /// Writes all that is waiting, except the dump of the panic with the serial `fatal`. It gives `None` if the
    /// maintenance thread is stuck in a dump.
    pub(crate) fn close(&self, fatal: Option<u64>) -> Option<MutexGuard<'_, Worker>> {
        let mut worker = if self.may_park {
            self.worker.try_lock_for(CLOSE_TIMEOUT)?
        } else {
            poll_for(CLOSE_TIMEOUT, || self.worker.try_lock())?
        };
        worker.is_closed = true;
        self.draft_waiting_panic(&mut worker, fatal);
        if worker.undecided.as_ref().is_some_and(|panic| Some(panic.serial) != fatal) {
            worker.publish_caught_panic();
        }
        worker.dump_slow_call();
        Some(worker)
    }

    fn draft_waiting_panic(&self, worker: &mut Worker, except: Option<u64>) {
        let Some((panic, is_frozen)) = self.inbox().waiting.take() else { return };
        if Some(panic.serial) != except {
            worker.publish_caught_panic();
            let draft = self.writer.draft(&panic.ending(), Some(tag::CAUGHT));
            let written = Instant::now();
            worker.undecided = Some(UndecidedPanic { serial: panic.serial, draft, written, counts_from: written });
        }
        if is_frozen {
            self.thaw_once();
        }
    }

    /// Lets the rings go on although panics wait, since their dumps will not be written soon. A signal handler may call it.
    pub(crate) fn thaw(&self) {
        while self.thaw_once() {}
    }

    /// Undoes one of the queue's freezes, and says whether there was one.
    fn thaw_once(&self) -> bool {
        // Acquire: pairs with the release in `post_panic`.
        let was_frozen = self.freezes.fetch_update(Acquire, Relaxed, |freezes| freezes.checked_sub(1)).is_ok();
        if was_frozen {
            self.writer.recording.shared.allocator.thaw();
        }
        was_frozen
    }

    fn inbox(&self) -> std::sync::MutexGuard<'_, PanicInbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Worker {
    /// Saves a panic that has turned out to be fatal, as one dump.
    pub(crate) fn dump_fatal_panic(&mut self, serial: u64, ending: &EndingBlock<&str>) -> Result<PathBuf, Error> {
        let caught = self.caught.take().filter(|(of, _)| *of == serial).map(|(_, path)| Draft::adopt(path));
        let early = self.undecided.take().and_then(|panic| panic.draft.ok()).or(caught);
        // A new dump also shows the unwinding, but once the rings have wrapped it may lack the moment of the panic.
        let pool = &self.writer.recording.shared.allocator.pool;
        let draft = match early {
            Some(early) if pool.used() >= pool.capacity() => early,
            early => self.writer.draft(ending, None).or_else(|error| early.ok_or(error))?,
        };
        self.writer.publish(draft, DumpKind::Panic)
    }

    fn publish_caught_panic(&mut self) {
        if let Some(UndecidedPanic { serial, draft, .. }) = self.undecided.take() {
            let published = draft.and_then(|draft| self.writer.publish(draft, DumpKind::Caught));
            self.caught = self.writer.announce(published, CONSEQUENCE).map(|path| (serial, path));
        }
    }

    fn dump_slow_call(&mut self) {
        let Some((call, missed)) = self.writer.recording.shared.slow_calls.take() else { return };
        self.writer.suppress(missed);
        let (cause, kind) = match (SiteId(call.site), Nanos(call.nanoseconds)) {
            (site, Nanos(0)) => (Cause::Event { site }, DumpKind::Event),
            (site, duration) => (Cause::Slow { site, duration }, DumpKind::Slow),
        };
        let (cause, details) = cause_words(cause);
        let (ticks, thread) = (Some(call.ended), Some(call.thread));
        self.dump_trigger(&EndingBlock { cause, details, ticks, thread, ..EndingBlock::default() }, kind);
    }

    fn dump_trigger(&mut self, ending: &EndingBlock<&str>, kind: DumpKind) {
        if self.trigger_limit.take_token(Instant::now()) {
            self.writer.announce(self.writer.dump(ending, kind), CONSEQUENCE);
        } else {
            self.writer.suppress(1);
        }
    }

    fn warn_of_missing_live_file(&mut self) {
        let file = &self.writer.recording.file;
        // A signal handler removes the file too, but only after it has stored the ending.
        let is_news = !self.has_missed_live_file && file.is_missing() && file.live.ending().is_none();
        if let Some(path) = file.path.as_ref().filter(|_| is_news) {
            self.has_missed_live_file = true;
            let lost = "a kill would leave no record, though a crash is still dumped";
            warn(format_args!("the live file is no longer at {}; if it was removed, {lost}", path.display()));
        }
    }
}
