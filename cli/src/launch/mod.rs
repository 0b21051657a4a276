//! Running a program for `aftertrace run`: instrumenting its build, forwarding signals and collecting its recordings.

pub mod instrument;
pub mod outcome;
pub mod signal_forwarding;

use std::ffi::OsString;
use std::process::{Command, ExitStatus};

use aftertrace_core::store::{JOURNAL_VARIABLE, JournalEntry};
use aftertrace_core::trace::Printable;
use anyhow::{Context, Result};
use instrument::{HookKind, Instrumented};
use outcome::ProcessOutcome;

pub struct RunOutcome {
    pub status: ExitStatus,
    /// One for each recording that the command or its descendants started.
    pub processes: Vec<ProcessOutcome>,
    /// What the user should know about the instrumentation.
    pub notes: Vec<String>,
}

/// Runs the program and arguments in `words` to their end.
pub fn run(words: &[OsString], hooks: &[HookKind]) -> Result<RunOutcome> {
    const AT_EXIT: &str = "AFTERTRACE_DUMP_AT_EXIT";
    let (program, arguments) = words.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    command.args(arguments);
    if std::env::var_os(AT_EXIT).is_none_or(|value| value.is_empty()) {
        command.env(AT_EXIT, "always");
    }
    let instrumented = (!hooks.is_empty()).then(|| Instrumented::prepare(&mut command, hooks)).transpose()?;
    let journal = tempfile::NamedTempFile::with_prefix("aftertrace-run-").context("cannot create a temporary file")?;
    let (pid, status) = signal_forwarding::supervise(command.env(JOURNAL_VARIABLE, journal.path()))
        .with_context(|| format!("cannot run {}", Printable(&program.to_string_lossy())))?;
    let entries = JournalEntry::parse_all(&std::fs::read(journal.path()).unwrap_or_default());
    drop(journal);
    let processes = outcome::collect(entries, pid, status);
    let ended = processes.iter().filter(|it| !it.is_running).map(|it| (&it.stem, it.path.as_deref()));
    let notes = instrumented.map(|instrumented| instrumented.finish(ended)).unwrap_or_default();
    Ok(RunOutcome { status, processes, notes })
}
