//! Writing this process's rings as dumps, and keeping its dumps under their cap.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use aftertrace_core::native::live;
use aftertrace_core::ring::SCRATCH_WORDS;
use aftertrace_core::store::{Draft, DumpKind, Store};
use aftertrace_core::sys::clock;
use aftertrace_core::wire::Word;
use aftertrace_core::wire::status::EndingBlock;

use crate::recorder::error::{Error, warn};
use crate::recorder::recording::Recording;
use crate::sys::process;

/// What comes before a dump's path on stderr.
pub(crate) const SAVED: &str = "recording saved to";

/// Writes the dumps of one recording. Any thread may use it.
pub(crate) struct DumpWriter {
    pub(super) recording: &'static Recording,
    /// `None` if there is no safe place for dumps.
    pub(crate) folder: Option<PathBuf>,
    pub(super) store: Store,
    /// How many dumps have got a number.
    numbered: AtomicU64,
    /// How many triggers and caught panics got no dump.
    suppressed: AtomicU64,
    /// The serial of the last panic among those.
    suppressed_panic: AtomicU64,
    has_warned: AtomicBool,
}

impl DumpWriter {
    pub(crate) fn new(recording: &'static Recording, folder: Option<PathBuf>) -> DumpWriter {
        let [numbered, suppressed, suppressed_panic] = [0; 3].map(AtomicU64::new);
        let live_folder = recording.file.path.as_deref().and_then(Path::parent).map(Path::to_owned);
        let store = Store { live_folder, ..recording.settings.store(&recording.stem.program, folder.clone()) };
        DumpWriter {
            recording,
            folder,
            store,
            numbered,
            suppressed,
            suppressed_panic,
            has_warned: AtomicBool::new(false),
        }
    }

    /// Writes the rings as they are now, and gives the dump's path.
    pub(crate) fn dump(&self, ending: &EndingBlock<&str>, kind: DumpKind) -> Result<PathBuf, Error> {
        self.publish(self.draft(ending, None)?, kind)
    }

    /// Writes the rings to a file that has no public name yet. `tag` is as in [`Draft::write`].
    pub(super) fn draft(&self, ending: &EndingBlock<&str>, tag: Option<&str>) -> Result<Draft, Error> {
        let folder = self.folder.as_ref().ok_or_else(|| Error::new("there is no folder for dumps"))?;
        let fill = |file: &mut std::fs::File| self.write(ending, &mut vec![[0; 8]; SCRATCH_WORDS], file);
        Draft::write(folder, &self.recording.stem, tag, fill).map_err(|error| self.failure(error))
    }

    /// Writes the rings to `out`. A signal handler may call it.
    pub(super) fn write(
        &self,
        ending: &EndingBlock<&str>,
        scratch: &mut [Word],
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        let Recording { shared, settings, .. } = self.recording;
        // A write beyond the system's limit on file size would kill the process.
        let limit = settings.disk.min(process::file_size_limit());
        let ending = self.with_suppressed(ending);
        live::save_quickly(shared.live, Some(clock::sync_point()), Some(&ending), scratch, out, limit)
    }

    /// Names a draft, and removes older dumps beyond the cap.
    pub(super) fn publish(&self, draft: Draft, kind: DumpKind) -> Result<PathBuf, Error> {
        let number = (!kind.is_ending()).then(|| self.numbered.fetch_add(1, Relaxed) + 1);
        let path = draft.publish(&self.recording.stem.dump_name(kind, number)).map_err(|error| self.failure(error))?;
        self.store.prune(kind.is_ending().then_some(&path), &|notice| warn(notice));
        let no_room = || self.failure(io::Error::other("dumps of endings leave it no room under AFTERTRACE_DISK"));
        path.exists().then_some(path).ok_or_else(no_room)
    }

    /// Prints where a dump is. For the first dump that fails, prints the cause and the `consequence`.
    pub(crate) fn announce(&self, dumped: Result<PathBuf, Error>, consequence: &str) -> Option<PathBuf> {
        match &dumped {
            Ok(path) => warn(format_args!("{SAVED} {}", path.display())),
            Err(error) => self.warn_once(format_args!("{error}; {consequence}")),
        }
        dumped.ok()
    }

    pub(super) fn warn_once(&self, message: impl std::fmt::Display) {
        if !self.has_warned.swap(true, Relaxed) {
            warn(message);
        }
    }

    fn failure(&self, error: io::Error) -> Error {
        let folder = self.folder.clone().unwrap_or_default();
        let too_large = error.kind() == io::ErrorKind::FileTooLarge;
        let hint = if too_large { " for AFTERTRACE_DISK or `ulimit -f`" } else { "" };
        Error::new(format_args!("cannot save a dump in {}: {error}{hint}", folder.display()))
    }

    /// Counts triggers that get no dump.
    pub(super) fn suppress(&self, triggers: u64) {
        self.suppressed.fetch_add(triggers, Relaxed);
    }

    /// Counts the panic with this serial as one that gets no dump.
    pub(super) fn suppress_panic(&self, serial: u64) {
        self.suppress(1);
        self.suppressed_panic.store(serial, Relaxed);
    }

    /// Undoes that count for a panic that has turned out to be fatal. A signal handler may call it.
    pub(crate) fn unsuppress_panic(&self, serial: u64) {
        if self.suppressed_panic.swap(0, Relaxed) == serial {
            self.suppressed.fetch_sub(1, Relaxed);
        }
    }

    /// `ending`, with the count of the triggers and caught panics that got no dump.
    pub(crate) fn with_suppressed<'a>(&self, ending: &EndingBlock<&'a str>) -> EndingBlock<&'a str> {
        EndingBlock { suppressed: self.suppressed.load(Relaxed), ..*ending }
    }
}
