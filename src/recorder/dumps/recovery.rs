//! Turning the live files that earlier runs of this program left behind into dumps.
//!
//! It has a thread of its own, so that neither the heartbeat nor an exit waits for it. No bound depends on it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use aftertrace_core::store::Notice;

use super::dump_writer::DumpWriter;
use crate::capture;
use crate::recorder::error::warn;
use crate::recorder::polling::poll_for;
use crate::sys::spawn::spawn;

/// So few bytes of live files take milliseconds. An exit completes them, or a program that is always brief never would.
const SMALL_BACKLOG: u64 = 4 << 20;
/// How long an exit waits for a small backlog, if the disk is slow.
const FINISH_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an exit gives the thread to remove its draft. Failing that, the next start does.
const STOP_TIMEOUT: Duration = Duration::from_millis(10);

/// The conversion of this program's dead processes' files. Other programs may want their dumps elsewhere.
pub(super) struct Recovery {
    writer: &'static DumpWriter,
    /// `None` until the thread has been started.
    thread: Option<&'static Flags>,
}

/// Neither flag publishes any data.
#[derive(Default)]
struct Flags {
    must_stop: AtomicBool,
    has_ended: AtomicBool,
}

impl Recovery {
    pub(super) fn new(writer: &'static DumpWriter) -> Recovery {
        Recovery { writer, thread: None }
    }

    /// Starts the thread, unless it has been started or has nothing to do. It shares the caller's descriptor table.
    pub(super) fn start(&mut self) {
        if self.thread.is_some() || self.writer.recording.file.backlog == 0 {
            return;
        }
        let (writer, flags) = (self.writer, &*Box::leak(Box::<Flags>::default()));
        self.thread = Some(flags);
        let spawned = spawn(c"aftertrace-old", move || {
            capture::never_record_here();
            let say = |notice: Notice<'_>| match notice {
                // One warning is enough for a folder that takes no dumps.
                Notice::CannotConvert(..) => writer.warn_once(notice),
                _ => warn(notice),
            };
            writer.store.recover(&|| !flags.must_stop.load(Relaxed), &say);
            flags.has_ended.store(true, Relaxed);
        });
        // The files then wait for the next start.
        flags.has_ended.fetch_or(spawned.is_err(), Relaxed);
    }

    /// Completes a small backlog, and leaves any other to the next start.
    pub(super) fn end(&mut self) {
        let is_small = self.writer.recording.file.backlog <= SMALL_BACKLOG;
        if is_small {
            self.start();
        }
        let Some(flags) = self.thread else { return };
        let wait = |timeout| poll_for(timeout, || flags.has_ended.load(Relaxed).then_some(()));
        if is_small {
            wait(FINISH_TIMEOUT);
        }
        flags.must_stop.store(true, Relaxed);
        wait(STOP_TIMEOUT);
    }
}
