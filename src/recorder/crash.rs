//! Saving the rings from a signal handler, with no allocation and no waiting for a lock.
//!
//! The ending goes into the live file first, so if anything after that fails, the live file is the dump.

use std::io::{self, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::SCRATCH_WORDS;
use aftertrace_core::store::DumpKind;
use aftertrace_core::store::dumps::draft_path;
use aftertrace_core::sys::clock;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::desk::PANIC_DRAFT;
use super::panics::Panics;
use super::recording::{Recording, SAVED};
use crate::sys::raw_path::RawPath;
use crate::sys::signals::{self, Crash, OnCrash};
pub(super) use crate::sys::signals::{forget_crash, yield_to_crash};
use crate::sys::{process, thread};

/// Whether this platform has the handler.
pub(super) const IS_HANDLED: bool = true;

/// How the handler finds the recording.
pub(super) trait Current {
    /// That of this process, unless it has been shut down.
    fn get() -> Option<(&'static Recording, &'static Panics, &'static Plan)>;
    /// As [`OnCrash::repair`].
    fn repair(address: usize) -> bool;
}

/// All that the handler would otherwise have to allocate.
pub(super) struct Plan {
    /// The folder of dumps and those above it, the outermost first.
    folders: Vec<RawPath>,
    draft: RawPath,
    panic_draft: RawPath,
    live_file: RawPath,
    crash: Named,
    panic: Named,
    /// The line for a failure, before and after its cause.
    failure: [String; 2],
}

struct Named {
    path: RawPath,
    line: String,
}

impl Plan {
    pub(super) fn new(recording: &Recording) -> Plan {
        let (folder, stem) = (recording.dump_folder.as_deref(), &recording.stem);
        // With no folder all paths are empty, and nothing can be created.
        let inside = |path: &dyn Fn(&Path) -> PathBuf| folder.map(path).unwrap_or_default();
        let named = |kind| {
            let path = inside(&|folder| folder.join(stem.dump_name(kind, None)));
            Named { line: format!("aftertrace: {SAVED} {}\n", path.display()), path: RawPath::new(&path) }
        };
        let mut folders: Vec<_> = folder.into_iter().flat_map(Path::ancestors).map(RawPath::new).collect();
        folders.reverse();
        Plan {
            folders,
            draft: RawPath::new(&inside(&|folder| draft_path(folder, stem, "crash"))),
            panic_draft: RawPath::new(&inside(&|folder| draft_path(folder, stem, PANIC_DRAFT))),
            live_file: RawPath::new(&recording.file.path.clone().unwrap_or_default()),
            crash: named(DumpKind::Crash),
            panic: named(DumpKind::Panic),
            failure: [
                format!("aftertrace: cannot save a dump in {}: ", inside(&Path::to_path_buf).display()),
                format!("; {}\n", recording.fate_without_dump()),
            ],
        }
    }

    /// Says whether the dump was written.
    fn save(&self, recording: &Recording, ending: &EndingBlock<&str>, named: &Named) -> bool {
        recording.end(ending);
        let mut is_saved = false;
        match self.write(recording, ending).and_then(|()| self.draft.rename(&named.path)) {
            Ok(()) => {
                self.live_file.remove();
                process::say(named.line.as_bytes());
                is_saved = true;
            }
            Err(error) => {
                self.draft.remove();
                // An error's own text is allocated, but its kind's is not.
                let ([before, after], cause) = (&self.failure, error.kind());
                process::say(formatted(&mut [0; 4096], format_args!("{before}{cause}{after}")));
            }
        }
        self.panic_draft.remove();
        is_saved
    }

    fn write(&self, recording: &Recording, ending: &EndingBlock<&str>) -> io::Result<()> {
        let made = self.folders.iter().map(RawPath::create_folder);
        let refusal = made.filter_map(Result::err).find(|error| error.kind() != io::ErrorKind::AlreadyExists);
        let mut file = self.draft.create().map_err(|error| refusal.unwrap_or(error))?;
        recording.write(ending, &mut [[0; 8]; SCRATCH_WORDS], &mut file)
    }
}

/// As much of `text` as fits.
fn formatted<'a>(buffer: &'a mut [u8], text: std::fmt::Arguments<'_>) -> &'a [u8] {
    let mut rest = &mut *buffer;
    let _may_be_cut = rest.write_fmt(text);
    let unused = rest.len();
    &buffer[..buffer.len() - unused]
}

/// Installs the handler, once.
pub(super) fn watch<C: Current>() {
    signals::watch::<Handler<C>>();
}

struct Handler<C>(PhantomData<C>);

fn cause(crash: Crash) -> Cause {
    if crash.is_overflow {
        Cause::StackOverflow
    } else {
        Cause::Signal { signal: crash.signal, address: crash.address }
    }
}

impl<C: Current> OnCrash for Handler<C> {
    fn repair(address: usize) -> bool {
        C::repair(address)
    }

    fn suspect(crash: Option<Crash>) {
        let Some((recording, ..)) = C::get().filter(|(recording, ..)| !recording.has_ended()) else { return };
        recording.state.suspected_at_ns.store(crash.map_or(0, |_| clock::monotonic_ns()), Relaxed);
        recording.sketch_ending(&Recording::ending_here(crash.map_or(Cause::Unrecorded, cause)));
    }

    fn save(crash: Crash) {
        let Some((recording, panics, plan)) = C::get().filter(|(it, ..)| it.settings.dump_on_signal) else { return };
        recording.shared.allocator.freeze();
        let is_saved = if crash.is_abort() && std::thread::panicking() {
            panics.with_last(crate::capture::thread_number(), |panic| {
                panic.inspect(|panic| recording.unsuppress_panic(panic.serial));
                let ending = panic.map_or_else(|| Recording::ending_here(Cause::Panic), |panic| panic.ending());
                plan.save(recording, &ending, &plan.panic)
            })
        } else {
            let mut buffer = [0; 80];
            let mut ending: EndingBlock<&str> = Recording::ending_here(cause(crash));
            if ending.thread.is_none() {
                let tid = thread::tid();
                let note = format_args!("The thread has tid {tid}, and had recorded nothing.");
                ending.message = str::from_utf8(formatted(&mut buffer, note)).unwrap_or("");
            }
            plan.save(recording, &ending, &plan.crash)
        };
        if recording.streamer.as_ref().is_some_and(|streamer| !streamer.finish()) {
            process::say(b"aftertrace: an output is stalled; it lacks the last records\n");
        }
        // The program may outlive the signal, and crash later.
        if is_saved {
            recording.shared.allocator.thaw();
        }
    }
}
