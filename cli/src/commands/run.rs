//! `run`: runs a program, says where its recording is and, if it died, why.

use std::borrow::Cow;
use std::ffi::OsString;
use std::io::{self, BufWriter};

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Printable;
use anyhow::Result;
use serde::Serialize;

use super::why;
use crate::input::locate::SourceArgs;
use crate::launch::instrument::HookKind;
use crate::launch::outcome::ProcessOutcome;
use crate::launch::signal_forwarding::{exit_as, fatal_signal};
use crate::launch::{self, RunOutcome};
use crate::print::{Printer, Screen, path_text, plural};

/// How many recordings are listed, since a test suite may start thousands.
const LISTED: usize = 10;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "run")]
pub struct Options {
    /// Build the Cargo workspace with the compiler's hooks; the program needs the `hooks` feature
    #[arg(long, value_name = "WHAT", value_enum, value_delimiter = ',', ignore_case = true)]
    pub instrument: Vec<HookKind>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum RunJson<'a> {
    Run { status: Option<i32>, signal: Option<i32>, recordings: Vec<ProcessJson<'a>> },
    Note { text: &'a str },
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    program: &'a str,
    pid: u32,
    running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Cow<'a, str>>,
}

/// Runs the program, reports, and exits as the program did. It returns only if the program could not be started.
pub fn run(options: &Options, wants_json: bool) -> Result<()> {
    let outcome = launch::run(&options.command, &options.instrument)?;
    // Standard output belongs to the program.
    let mut stream = BufWriter::new(io::stderr());
    let mut out = Printer { stream: &mut stream, screen: Screen::of(&io::stderr()), wants_json };
    if let Err(error) = report(&outcome, &mut out) {
        let _may_be_closed = writeln!(out, "aftertrace: {}", Printable(&format!("{error:#}")));
    }
    let _may_be_closed = outcome.notes.iter().try_for_each(|text| match wants_json {
        true => out.json(RunJson::Note { text }),
        false => writeln!(out, "aftertrace: {}", Printable(text)),
    });
    drop(stream);
    exit_as(outcome.status)
}

fn report(RunOutcome { status, processes, .. }: &RunOutcome, out: &mut Printer<'_>) -> Result<()> {
    let death = processes.iter().filter(|it| it.severity() > 0 && !status.success()).max_by_key(|it| it.severity());
    if let Some(death) = death.filter(|it| it.path.is_some()) {
        let others = processes.iter().filter(|it| it.stem != death.stem && it.stem.may_share_process(&death.stem));
        let paths: Vec<_> = [death].into_iter().chain(others).filter_map(|it| it.path.clone()).collect();
        let blank_line = if out.wants_json { "" } else { "\n" };
        write!(out, "{blank_line}")?;
        why::report(&SourceArgs::default(), &paths, &why::Options::default(), out)?;
        write!(out, "{blank_line}")?;
    }
    if out.wants_json {
        let recordings = processes.iter().map(|ProcessOutcome { stem, path, is_running, kind, .. }| {
            let (reason, file) = (kind.map(DumpKind::name), path.as_ref().map(|path| path.to_string_lossy()));
            ProcessJson { program: &stem.program, pid: stem.pid, running: *is_running, reason, file }
        });
        let (status, signal) = (status.code(), fatal_signal(*status));
        return Ok(out.json(RunJson::Run { status, signal, recordings: recordings.collect() })?);
    }
    if processes.is_empty() {
        let cause = "perhaps the program ran with AFTERTRACE=off, or never called aftertrace::init()";
        writeln!(out, "aftertrace: no recording found: {cause}")?;
    }
    // A process that saved its own dump has already printed the path.
    let unannounced: Vec<_> = processes.iter().filter(|it| !it.was_announced).collect();
    for ProcessOutcome { stem, path, is_running, .. } in unannounced.iter().rev().take(LISTED).rev() {
        let (program, pid) = (&stem.program, stem.pid);
        match path {
            _ if *is_running => {
                writeln!(out, "aftertrace: {program} is still running; see `aftertrace why --pid {pid}`")
            }
            Some(path) => writeln!(out, "aftertrace: recording saved to {}", path_text(path)),
            None => writeln!(out, "aftertrace: {program} (pid {pid}) left no dump"),
        }?;
    }
    if let Some(more) = unannounced.len().checked_sub(LISTED).filter(|&more| more > 0) {
        writeln!(out, "aftertrace: and {}; see `aftertrace list`", plural(more as u64, "earlier recording"))?;
    }
    Ok(())
}
