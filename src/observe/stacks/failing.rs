//! The stack of a thread that has got a fatal signal or has panicked, which that thread takes itself.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use aftertrace_core::ring::Live;
use aftertrace_core::sys::memory::commit_pages;
use aftertrace_core::sys::{clock, keeping_errno};
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::observed::sighting::{self, occasion};
use aftertrace_core::wire::observed::{Gap, Topic};

use super::module_table::ModuleTable;
use super::sightings::{Sighting, count_skipped, reserved_entries};
use super::unwind::{Unwinder, Workspace};
use crate::sys::registers::Registers;
use crate::sys::{spare_stack, thread};

/// A program may catch panics at a high rate. This many get a stack at once, and then one in each interval.
const PANIC_BURST: u64 = 8;
const PANIC_INTERVAL_NS: u64 = 100_000_000;
/// How many milliseconds a thread waits for others that are panicking at the same time.
const PANIC_PATIENCE_MS: usize = 20;

/// Takes the native stacks of one recording.
pub(crate) struct Stacks {
    pub(super) live: Live<'static>,
    pub(super) modules: ModuleTable,
    /// How many failing threads' stacks have been stored.
    stored: AtomicUsize,
    /// When a whole burst of panics is allowed again: of other threads, and of the main one, whose panic ends the process.
    burst_at_ns: [AtomicU64; 2],
}

impl Stacks {
    /// Gives `None` if the live file has no room for stacks.
    pub(crate) fn new(live: Live<'static>) -> Option<Stacks> {
        let modules = (reserved_entries(live) > 0).then(|| ModuleTable::new(live))?;
        Some(Stacks { live, modules, stored: AtomicUsize::new(0), burst_at_ns: Default::default() })
    }

    /// Stores the stack that a fatal signal interrupted, for the ending at `ticks`. It is for a signal handler that
    /// has moved to its spare stack.
    pub(crate) fn take_at_signal(&self, registers: &Registers, ticks: Ticks) {
        self.take(registers, occasion::SIGNAL, ticks);
    }

    /// Stores the calling thread's stack, for its panic at `ticks`.
    pub(crate) fn take_at_panic(&self, ticks: Ticks) {
        let now = clock::monotonic_ns();
        let take_token =
            |at: u64| Some(at.max(now) + PANIC_INTERVAL_NS).filter(|at| at - now <= PANIC_BURST * PANIC_INTERVAL_NS);
        let bucket = &self.burst_at_ns[usize::from(thread::tid() == u64::from(std::process::id()))];
        let mut is_taken = false;
        let mut take_when_free = |registers: &Registers| {
            is_taken = (0..PANIC_PATIENCE_MS).any(|attempt| {
                std::thread::sleep(Duration::from_millis((attempt > 0).into()));
                spare_stack::try_run_for_panic(&mut || self.take(registers, occasion::PANIC, ticks))
            });
        };
        if bucket.fetch_update(Relaxed, Relaxed, take_token).is_ok() {
            keeping_errno(|| Registers::with_current(&mut take_when_free));
        }
        if !is_taken {
            count_skipped(self.live);
        }
    }

    #[inline(never)]
    fn take(&self, registers: &Registers, occasion: u64, ticks: Ticks) {
        let mut workspace = Workspace::EMPTY;
        let Some(mut unwinder) = Unwinder::new(&mut workspace, &self.modules) else {
            return self.live.note_gap(Gap::MemoryUnreadable);
        };
        let frames = unwinder.unwind(registers);
        let name = thread::with_name(false, |name| sighting::encode_name(name.as_bytes()));
        let sighting = Sighting { occasion, stack: frames.key(), ..Sighting::new(thread::tid(), name, ticks) };
        let index = self.stored.fetch_add(1, Relaxed) % reserved_entries(self.live);
        let entry = |topic| self.live.observed(topic).entry(index, commit_pages);
        let is_stored = entry(Topic::Stacks).is_some_and(|entry| entry.write(frames.encode()))
            && entry(Topic::Sightings).is_some_and(|entry| entry.write(sighting.encode()));
        if !is_stored {
            count_skipped(self.live);
        }
    }
}
