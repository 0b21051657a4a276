//! Turning the live files that earlier runs of this program left behind into dumps.
//!
//! It has a thread of its own, so that neither the heartbeat nor an exit waits for it. No bound depends on it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aftertrace_core::store::Notice;

use super::dump_writer::DumpWriter;
use crate::recorder::background::{Spawner, Table};
use crate::recorder::budget;
use crate::recorder::error::warn;
use crate::recorder::polling::poll_for;
use crate::sys::stderr;

/// So few bytes of live files take milliseconds. An exit completes them, or a program that is always brief never would.
const SMALL_BACKLOG: u64 = 4 << 20;
/// How long an exit waits for a small backlog, if the disk is slow.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exit gives the thread to remove its draft. Failing that, the next start does.
const STOP_TIMEOUT: Duration = Duration::from_millis(10);

/// The conversion of this program's dead processes' files. Other programs may want their dumps elsewhere.
pub(crate) struct Recovery {
    writer: &'static DumpWriter,
    // Neither flag publishes any data.
    must_stop: AtomicBool,
    is_running: AtomicBool,
}

impl Recovery {
    pub(crate) fn new(writer: &'static DumpWriter) -> Recovery {
        Recovery { writer, must_stop: AtomicBool::new(false), is_running: AtomicBool::new(false) }
    }

    /// Starts the thread, which calls `first` before anything else. If it cannot, the files wait for the next start.
    pub(crate) fn start(&'static self, spawner: &Spawner, first: impl FnOnce() + Send + 'static) {
        self.is_running.store(true, Relaxed);
        let spawned = spawner.spawn(c"aftertrace-old", Table::Own, move |_| {
            first();
            let say = |notice: Notice<'_>| match notice {
                // One warning is enough for a folder that takes no dumps.
                Notice::CannotConvert(..) => self.writer.warn_once(notice),
                _ => warn(notice),
            };
            self.writer.store.recover(&|| self.goes_on(), &say);
            self.is_running.store(false, Relaxed);
        });
        self.is_running.fetch_and(spawned.is_ok(), Relaxed);
    }

    /// Once it has said `false`, it always does.
    fn goes_on(&self) -> bool {
        self.must_stop.fetch_or(budget::is_short_of_memory(), Relaxed);
        !self.must_stop.load(Relaxed)
    }

    /// Says that the thread has stopped for lack of memory, so that no exit waits for it. It does not allocate.
    pub(crate) fn give_up_for_memory(&self) {
        stderr::write(
            b"aftertrace: the process is out of memory; what earlier processes left waits for a later start\n",
        );
        self.is_running.store(false, Relaxed);
    }

    /// Completes a small backlog, and leaves any other to the next start.
    pub(crate) fn end(&self) {
        let wait = |timeout| poll_for(timeout, || (!self.is_running.load(Relaxed)).then_some(()));
        if self.writer.recording.file.backlog <= SMALL_BACKLOG {
            wait(FINISH_TIMEOUT);
        }
        self.must_stop.store(true, Relaxed);
        wait(STOP_TIMEOUT);
    }
}
