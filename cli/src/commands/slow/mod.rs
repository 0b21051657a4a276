//! `slow`: why the slowest calls of a function were slow.

mod explanation;
mod json;
mod text;

use anyhow::{Result, ensure};

use super::header::write_json_report;
use super::native_stack::SymbolArgs;
use crate::analysis::slow::analyse;
use crate::failure::Failure;
use crate::input::cut::View;
use crate::input::locate::SourceArgs;
use crate::print::Printer;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "slow")]
pub struct Options {
    /// How many of the slowest calls to explain
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    pub top: u16,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

pub fn report(mut source: SourceArgs, options: Options, out: &mut Printer<'_>) -> Result<()> {
    let name = source.cuts.name.pop();
    ensure!(source.cuts.name.is_empty(), Failure::Usage("slow takes one --name".into()));
    let (whole, cuts) = (source.whole()?, source.cuts);
    let surroundings =
        cuts.looks_up().then(|| cuts.without_lookups().apply(whole.clone(), View::Totals)).transpose()?;
    let source = cuts.apply(whole, View::Totals)?;
    let result =
        analyse(&source, surroundings.as_ref(), name.as_deref(), options.top.into(), &options.symbols.binaries)?;
    Ok(match out.wants_json {
        true => write_json_report("slow", &result.summary, json::slow_json(&result, &source.arguments), out),
        false => text::write(&result, &source.arguments, out),
    }?)
}
