//! The commands: their arguments, and the text and JSON views of their results.

mod args;
mod cache;
mod convert;
mod dump;
mod flame;
mod heap;
mod list;
mod open;
mod run;
mod sharing;
mod show;
mod slow;
mod stats;
mod why;

use std::io::Write;

use anyhow::{Result, ensure};
pub use args::Arguments;
use args::Command;
use clap::CommandFactory;

use crate::failure::Failure;
use crate::input::locate::SourceArgs;
use crate::print::Screen;

pub fn run(Arguments { command, json }: Arguments, screen: Screen, out: &mut dyn Write) -> Result<()> {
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
        Command::Heap { source, options } => heap::report(&source.open()?, &options, json, screen, out),
        Command::Cache { source, options } => cache::report(&source, options, json, screen, out),
        Command::Sharing { source, options } => sharing::report(&source, &options, json, screen, out),
        Command::Completions { shell } => {
            // The generator panics when its output fails, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "aftertrace", &mut script);
            Ok(out.write_all(&script)?)
        }
    }
}
