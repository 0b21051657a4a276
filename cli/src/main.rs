//! The `aftertrace` command.
#![deny(unsafe_code)]

mod args;
mod convert;
mod cut;
mod dump;
mod failure;
mod flame;
mod instrument;
mod list;
mod locate;
mod memory;
mod open;
mod overwrite;
mod pattern;
mod pipeline;
mod print;
mod profile;
mod recordings;
mod run;
mod show;
mod signal_forwarding;
mod slow;
mod source;
mod stats;
mod summary;
mod why;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use aftertrace_core::trace::Printable;
use anyhow::{Result, ensure};
use args::{Arguments, Command};
use clap::{CommandFactory, Parser};
use failure::Failure;
use locate::SourceArgs;
use print::{Screen, Style};

fn main() -> ExitCode {
    if let Some(status) = instrument::as_compiler() {
        return status;
    }
    let arguments = Arguments::parse();
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let done = run(arguments, Screen::of(&io::stdout()), &mut out);
    let flushed = out.flush();
    match done.and_then(|()| Ok(flushed?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if failure::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let label = Screen::of(&io::stderr()).paint(Style::Alarm, "error:");
            // With stderr closed too, the exit status is all that can be said.
            let _ = writeln!(io::stderr(), "{label} {}", Printable(&format!("{error:#}")));
            ExitCode::from(failure::exit_status(&error))
        }
    }
}

fn run(Arguments { command, json }: Arguments, screen: Screen, out: &mut dyn Write) -> Result<()> {
    match command {
        Command::Run { options } => run::run(&options, json),
        Command::List => list::report(json, screen, out),
        Command::Dump { pid } => dump::report(pid, json, out),
        Command::Why { source, options } => why::report(&source.open()?, options, json, screen, out),
        Command::Show { source, follow: true } => show::follow(&source, json, screen, out),
        Command::Show { source, follow: false } => show::report(&source.open()?, json, screen, out),
        Command::Stats { source, options } => match options.against.clone() {
            None => stats::report(&source.open()?, &options, json, screen, out),
            Some(other) => {
                let other = SourceArgs { source: Some(other), pid: None, names: None, ..source.clone() };
                stats::compare([&source.open()?, &other.open()?], &options, json, screen, out)
            }
        },
        Command::Slow { mut source, options } => {
            let name = source.cuts.name.pop();
            ensure!(source.cuts.name.is_empty(), Failure::Usage("slow takes one --name".into()));
            slow::report(&source.open()?, name.as_deref(), options, json, screen, out)
        }
        Command::Flame { source, options } => flame::report(&source.open()?, &options, json, screen, out),
        Command::Open { source, options } => open::report(&source.open()?, options, json, screen, out),
        Command::Convert { source, options } => convert::report(&source.open()?, &options, json, screen, out),
        Command::Heap { source, options } => memory::heap::report(&source.open()?, &options, json, screen, out),
        Command::Cache { source, options } => memory::cache::report(&source, options, json, screen, out),
        Command::Sharing { source, options } => memory::sharing::report(&source, &options, json, screen, out),
        Command::Completions { shell } => {
            // The generator panics when its output fails, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "aftertrace", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}
