//! A recording that has started, and how it saves its own rings.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use aftertrace_core::native::{cause_words, live};
use aftertrace_core::ring::{SCRATCH_WORDS, store_all};
use aftertrace_core::store::dumps::{self, Draft};
use aftertrace_core::store::{DumpKind, Stem};
use aftertrace_core::sys::clock;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::live::at;
use aftertrace_core::wire::status::EndingBlock;

use super::claim::Claim;
use super::error::{Error, warn};
use super::live_file::LiveFile;
use super::settings::Settings;
use super::streamer::Streamer;
use crate::capture::shared::Shared;
use crate::sys::process;

/// A recording that has started.
pub(super) struct Recording {
    pub(super) shared: &'static Shared,
    pub(super) settings: Settings,
    pub(super) file: LiveFile,
    pub(super) stem: Stem,
    /// `None` if there is no safe place for dumps.
    pub(super) dump_folder: Option<PathBuf>,
    pub(super) streamer: Option<Streamer>,
    pub(super) _claims: Vec<Claim>,
    pub(super) state: State,
}

/// What changes in a recording.
#[derive(Default)]
pub(super) struct State {
    /// Triggers and caught panics that got no dump.
    pub(super) suppressed: AtomicU64,
    /// The serial of the last panic among those.
    suppressed_panic: AtomicU64,
    /// When a signal was passed to the program's own handler, which has not returned; or 0.
    pub(super) suspected_at_ns: AtomicU64,
    /// The live file has the real ending.
    has_ended: AtomicBool,
    /// A thread has taken it on to complete the dumps and outputs; and it has done so.
    is_closing: AtomicBool,
    is_closed: AtomicBool,
    dumps: AtomicU64,
    has_warned: AtomicBool,
}

impl Recording {
    /// An ending that happens now, on this thread.
    pub(super) fn ending_here(cause: Cause) -> EndingBlock<&'static str> {
        let ((cause, details), thread) = (cause_words(cause), crate::capture::thread_number());
        EndingBlock { cause, details, ticks: Some(clock::now()), thread, ..EndingBlock::default() }
    }

    pub(super) fn has_ended(&self) -> bool {
        // SeqCst: pairs with `end`.
        self.state.has_ended.load(SeqCst)
    }

    /// Stores the ending in the live file, where the outputs and whoever reaps it find it. A signal handler may call it.
    pub(super) fn end(&self, ending: &EndingBlock<&str>) {
        // SeqCst: pairs with `has_ended`.
        self.state.has_ended.store(true, SeqCst);
        self.shared.live.set_ending(&self.counted(ending));
    }

    /// Stores an ending without its texts. It is spelt out, because encoding one takes more stack than a signal
    /// handler may have.
    pub(super) fn sketch_ending(&self, ending: &EndingBlock<&str>) {
        let [first, second] = ending.details;
        let (ticks, thread) = (ending.ticks.map_or(u64::MAX, |it| it.0), ending.thread.map_or(u64::MAX, |it| it.0));
        store_all(&self.shared.live.header()[at::ENDING..], [ending.cause, first, second, ticks, thread, 0, 0, 0]);
    }

    /// Says whether the caller is the first that wants to close the recording. It must then see to `note_closed`.
    pub(super) fn claim_closing(&self) -> bool {
        // SeqCst: pairs with itself.
        !self.state.is_closing.swap(true, SeqCst)
    }

    pub(super) fn note_closed(&self) {
        // SeqCst: pairs with `is_closed`.
        self.state.is_closed.store(true, SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        // SeqCst: pairs with `note_closed`.
        self.state.is_closed.load(SeqCst)
    }

    /// Counts the panic with this serial as one that gets no dump.
    pub(super) fn suppress_panic(&self, serial: u64) {
        self.state.suppressed.fetch_add(1, Relaxed);
        self.state.suppressed_panic.store(serial, Relaxed);
    }

    /// Takes that back for a panic that has turned out to be the end. A signal handler may call it.
    pub(super) fn unsuppress_panic(&self, serial: u64) {
        if self.state.suppressed_panic.swap(0, Relaxed) == serial {
            self.state.suppressed.fetch_sub(1, Relaxed);
        }
    }

    fn counted<'a>(&self, ending: &EndingBlock<&'a str>) -> EndingBlock<&'a str> {
        EndingBlock { suppressed: self.state.suppressed.load(Relaxed), ..*ending }
    }

    /// Writes the rings as a dump. A signal handler may call it.
    pub(super) fn write(
        &self,
        ending: &EndingBlock<&str>,
        scratch: &mut [Word],
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        // A write beyond the system's limit would kill the process.
        let limit = self.settings.disk.min(process::file_size_limit());
        live::save_quickly(
            self.shared.live,
            Some(clock::sync_point()),
            Some(&self.counted(ending)),
            scratch,
            out,
            limit,
        )
    }

    /// Writes the rings as they are now. `tag` is as in [`Draft::write`].
    pub(super) fn draft(&self, ending: &EndingBlock<&str>, tag: Option<&str>) -> Result<Draft, Error> {
        let folder = self.dump_folder.as_ref().ok_or_else(|| Error::new("there is no folder for dumps"))?;
        let fill = |file: &mut std::fs::File| self.write(ending, &mut vec![[0; 8]; SCRATCH_WORDS], file);
        Draft::write(folder, &self.stem, tag, fill).map_err(|error| self.failure(error))
    }

    /// Names a draft, and keeps the dumps under their cap.
    pub(super) fn publish(&self, draft: Draft, kind: DumpKind) -> Result<PathBuf, Error> {
        let number = (!kind.is_ending()).then(|| self.state.dumps.fetch_add(1, Relaxed) + 1);
        let path = draft.publish(&self.stem.dump_name(kind, number)).map_err(|error| self.failure(error))?;
        self.prune();
        let crowded = || self.failure(io::Error::other("dumps of crashes leave it no room under AFTERTRACE_DISK"));
        path.exists().then_some(path).ok_or_else(crowded)
    }

    pub(super) fn dump(&self, ending: &EndingBlock<&str>, kind: DumpKind) -> Result<PathBuf, Error> {
        self.publish(self.draft(ending, None)?, kind)
    }

    pub(super) fn prune(&self) {
        self.dump_folder.as_ref().inspect(|folder| dumps::prune(folder, &self.stem.program, self.settings.disk, None));
    }

    /// Prints where a dump is; or, the first time only, why there is none and what is `lost` by that.
    pub(super) fn announce(&self, dumped: Result<PathBuf, Error>, lost: &str) -> Option<PathBuf> {
        match &dumped {
            Ok(path) => warn(format_args!("{SAVED} {}", path.display())),
            Err(error) => self.warn_once(format_args!("{error}; {lost}")),
        }
        dumped.ok()
    }

    pub(super) fn warn_once(&self, message: impl std::fmt::Display) {
        if !self.state.has_warned.swap(true, Relaxed) {
            warn(message);
        }
    }

    /// What becomes of the recording if the dump of its ending fails.
    pub(super) fn fate_without_dump(&self) -> String {
        let kept = |path: &PathBuf| format!("the recording stays in {}", path.display());
        self.file.path.as_ref().map_or_else(|| "the recording is lost".to_owned(), kept)
    }

    fn failure(&self, error: io::Error) -> Error {
        let folder = self.dump_folder.clone().unwrap_or_default();
        let too_large = error.kind() == io::ErrorKind::FileTooLarge;
        let hint = if too_large { " for AFTERTRACE_DISK or `ulimit -f`" } else { "" };
        Error::new(format_args!("cannot save a dump in {}: {error}{hint}", folder.display()))
    }
}

/// What comes before a dump's path on stderr.
pub(super) const SAVED: &str = "recording saved to";
