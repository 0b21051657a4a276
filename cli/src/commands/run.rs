//! `run`: runs a program, says where its recording is and, if it died, why.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::process::{Command, ExitStatus};

use aftertrace_core::store::{JOURNAL_VARIABLE, JournalEntry};
use aftertrace_core::trace::Printable;
use anyhow::{Context, Result};

use crate::commands::why;
use crate::input::locate::SourceArgs;
use crate::input::recordings::NO_RECORDING;
use crate::launch::instrument::{Instrumented, What};
use crate::launch::outcome::{self, Outcome};
use crate::launch::signal_forwarding::{exit_as, supervise};
use crate::print::json::Object;
use crate::print::{Screen, path_text, plural};

/// How many recordings are named; a test suite may start thousands.
const LISTED: usize = 10;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "run")]
pub struct Options {
    /// Build the Cargo workspace with the compiler's hooks; the program needs the `hooks` feature
    #[arg(long, value_name = "WHAT", value_enum, value_delimiter = ',', ignore_case = true)]
    pub instrument: Vec<What>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

/// Ends this process as the program ended, unless that could not be started.
pub fn run(options: &Options, json: bool) -> Result<()> {
    let (mut command, what) = (command(options)?, &options.instrument);
    let instrumented = (!what.is_empty()).then(|| Instrumented::prepare(&mut command, what)).transpose()?;
    let (status, outcomes) = record(&mut command)?;
    let ended = outcomes.iter().filter(|it| !it.is_running).map(|it| (&it.stem, it.path.as_deref()));
    let notes = instrumented.map(|instrumented| instrumented.finish(ended, json)).unwrap_or_default();
    // Standard output is the program's.
    let (screen, mut out) = (Screen::of(&io::stderr()), BufWriter::new(io::stderr()));
    if let Err(error) = report(&outcomes, status, json, screen, &mut out) {
        let _may_be_closed = writeln!(out, "aftertrace: {}", Printable(&format!("{error:#}")));
    }
    let _may_be_closed = out.write_all(notes.as_bytes());
    drop(out);
    exit_as(status)
}

/// The program, with the settings that `run` gives it.
fn command(options: &Options) -> Result<Command> {
    const AT_EXIT: &str = "AFTERTRACE_DUMP_AT_EXIT";
    let (program, arguments) = options.command.split_first().context("there is no command to run")?;
    let mut command = Command::new(program);
    command.args(arguments);
    if std::env::var_os(AT_EXIT).is_none_or(|value| value.is_empty()) {
        command.env(AT_EXIT, "always");
    }
    Ok(command)
}

/// Runs `command`, and finds what became of each recording that it or its descendants started.
fn record(command: &mut Command) -> Result<(ExitStatus, Vec<Outcome>)> {
    let journal = tempfile::NamedTempFile::with_prefix("aftertrace-run-").context("cannot create a temporary file")?;
    let program = command.get_program().to_string_lossy().into_owned();
    let (pid, status) = supervise(command.env(JOURNAL_VARIABLE, journal.path()))
        .with_context(|| format!("cannot run {}", Printable(&program)))?;
    let entries = JournalEntry::parse_all(&std::fs::read(journal.path()).unwrap_or_default());
    Ok((status, outcome::collect(entries, pid, status)))
}

fn report(outcomes: &[Outcome], status: ExitStatus, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let death = outcomes.iter().filter(|it| it.gravity() > 0 && !status.success()).max_by_key(|it| it.gravity());
    if let Some(path) = death.and_then(|it| it.path.clone()) {
        if !json {
            writeln!(out)?;
        }
        why::report(&SourceArgs::of(path).open()?, why::Options::default(), json, screen, out)?;
        if !json {
            writeln!(out)?;
        }
    }
    if json {
        let report = Object::new().text("kind", "run").nullable("status", status.code());
        let report = report.nullable("signal", crate::launch::signal_forwarding::fatal_signal(status));
        return Ok(writeln!(out, "{}", report.list("recordings", outcomes.iter().map(Outcome::json)))?);
    }
    if outcomes.is_empty() {
        writeln!(out, "aftertrace: {NO_RECORDING}")?;
    }
    // A process that saved its own dump has said where.
    let unsaid: Vec<_> = outcomes.iter().filter(|it| !it.was_announced).collect();
    for Outcome { stem, path, is_running, .. } in unsaid.iter().rev().take(LISTED).rev() {
        let (program, pid) = (&stem.program, stem.pid);
        match path {
            _ if *is_running => {
                writeln!(out, "aftertrace: {program} is still running; see `aftertrace why --pid {pid}`")
            }
            Some(path) => writeln!(out, "aftertrace: recording saved to {}", path_text(path)),
            None => writeln!(out, "aftertrace: {program} (pid {pid}) left no dump"),
        }?;
    }
    if let Some(more) = unsaid.len().checked_sub(LISTED).filter(|&more| more > 0) {
        writeln!(out, "aftertrace: and {}; see `aftertrace list`", plural(more as u64, "earlier recording"))?;
    }
    Ok(())
}
