//! What a program can ask of its recording: to start, to change, to be saved and to end.

use std::path::PathBuf;

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::config::Builder;
use super::dumps::SAVED;
use super::error::{Error, warn};
use super::lifecycle::control;
use super::lifecycle::{self, global};
use crate::capture::redaction;
use crate::capture::self_tracing_guard::SelfTracingGuard;

/// Starts recording, with the settings in the environment. There is no guard to keep: exit drains the outputs.
///
/// It never fails: it prints one warning about what is wrong, and does what it can. [`Builder`] has more settings.
/// A further call does nothing, so every test of a suite may make one.
///
/// ```no_run
/// aftertrace::init();
/// aftertrace::event!("started");
/// ```
pub fn init() {
    Builder::new().init();
}

/// As [`init`], but if something is wrong, it does not start.
///
/// # Errors
/// As [`Builder::try_init`].
pub fn try_init() -> Result<(), Error> {
    Builder::new().try_init()
}

/// Changes what is recorded from now on, as in `set_filter("shop=debug,hyper=off")`.
///
/// The syntax is that of `RUST_LOG`: levels by the start of a target, or by a function's path. Before [`init`] it does
/// nothing.
///
/// # Errors
/// When `filter` does not parse. The old one then stays.
pub fn set_filter(filter: &str) -> Result<(), Error> {
    let filter = filter.parse().map_err(Error::new)?;
    let mut control = control::lock();
    if let Some(recorder) = global::active_recorder() {
        control.install_filter(recorder.recording.shared, filter);
    }
    Ok(())
}

/// Waits until what has been recorded so far is in the outputs. With no outputs it does nothing.
///
/// # Errors
/// When an output has failed, or the outputs have taken nothing for two seconds.
pub fn flush() -> Result<(), Error> {
    let Some(writer) = global::active_recorder().and_then(|it| it.recording.writer.as_ref()) else { return Ok(()) };
    if !writer.flush() {
        return Err(Error::new("an output is stalled"));
    }
    writer.check()
}

/// Saves the rings now, with `reason` as the dump's message, and gives its path; or `None` when nothing is recording.
///
/// The calling thread writes the file, and the others go on.
///
/// ```no_run
/// if let Some(path) = aftertrace::dump("the totals do not add up")? {
///     eprintln!("see {}", path.display());
/// }
/// # Ok::<(), aftertrace::Error>(())
/// ```
///
/// # Errors
/// When the dump cannot be written, or has no room under `AFTERTRACE_DISK`.
pub fn dump(reason: &str) -> Result<Option<PathBuf>, Error> {
    let Some(recorder) = global::active_recorder() else { return Ok(None) };
    let _guard = SelfTracingGuard::begin();
    let ending =
        EndingBlock { message: redaction::message(reason), ..recorder.recording.ending_here(Cause::Requested) };
    let path = recorder.dump_writer.dump(&ending, DumpKind::Requested)?;
    warn(format_args!("{SAVED} {}", path.display()));
    Ok(Some(path))
}

/// Ends the recording before the process ends: completes the outputs, and removes the live file.
///
/// Call it before `exec` or `_exit`, which would look like a kill. Recording cannot start again in this process.
///
/// # Errors
/// As [`flush`]. The recording has ended all the same.
pub fn shutdown() -> Result<(), Error> {
    global::recorder().map_or(Ok(()), lifecycle::shut_down)
}

impl Builder {
    /// Starts recording. It never fails: it prints one warning about what is wrong, and does what it can.
    pub fn init(self) {
        let mut problems = Vec::new();
        let stopped = lifecycle::start(self, Some(&mut problems));
        problems.extend(stopped.err());
        if !problems.is_empty() {
            warn(problems.iter().map(Error::to_string).collect::<Vec<_>>().join(". Also, "));
        }
    }

    /// Starts recording, unless something is wrong.
    ///
    /// # Errors
    /// When a setting makes no sense, the live file or an output cannot be created, or recording has already started.
    pub fn try_init(self) -> Result<(), Error> {
        lifecycle::start(self, None)
    }
}
