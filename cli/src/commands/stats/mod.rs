//! `stats`: where the time goes.

mod csv;
mod json;
mod table;

use std::path::PathBuf;

use anyhow::Result;

use crate::analysis::profile::{Grouping, Profile};
use crate::analysis::stats::{RowFigures, compare, sorted_rows};
use crate::input::locate::SourceArgs;
use crate::print::Printer;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "stats")]
pub struct Options {
    /// What to sort by, the largest first
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t, ignore_case = true)]
    pub sort: StatsColumn,
    /// Only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// A row for each thread that ran a function
    #[arg(long)]
    pub by_thread: bool,
    /// A row for each call path
    #[arg(long)]
    pub tree: bool,
    /// Print CSV in place of text
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Show what moved since this other trace, which gets the same cuts
    #[arg(long, value_name = "OTHER", conflicts_with_all = ["by_thread", "tree", "sort"])]
    pub against: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum StatsColumn {
    #[default]
    Total,
    #[value(name = "self")]
    Own,
    #[value(alias = "calls")]
    Count,
    P50,
    P99,
    #[value(name = "p99.9", alias = "p999")]
    P999,
    Max,
    Busy,
    Waiting,
    Errors,
    Name,
}

impl StatsColumn {
    fn key(self, figures: RowFigures) -> Option<u64> {
        match self {
            StatsColumn::Total => figures.total_ns,
            StatsColumn::Own => figures.self_ns,
            StatsColumn::Count => Some(figures.count),
            StatsColumn::P50 => figures.p50_ns,
            StatsColumn::P99 => figures.p99_ns,
            StatsColumn::P999 => figures.p999_ns,
            StatsColumn::Max => figures.max_ns,
            StatsColumn::Busy => figures.busy_ns,
            StatsColumn::Waiting => figures.waiting_ns,
            StatsColumn::Errors => Some(figures.errors),
            StatsColumn::Name => None,
        }
    }
}

pub fn report(source: &SourceArgs, options: &Options, out: &mut Printer<'_>) -> Result<()> {
    let top = options.top.unwrap_or(usize::MAX);
    if options.against.is_some() {
        let other = SourceArgs { source: options.against.clone(), pid: None, names: None, ..source.clone() };
        let mut comparison = compare(&source.open()?, &other.open()?)?;
        comparison.rows.truncate(top);
        return Ok(match (out.wants_json, options.csv) {
            (true, _) => json::write_comparison(&comparison, out),
            (_, true) => csv::write_comparison(&comparison, out),
            _ => table::write_comparison(&comparison, out),
        }?);
    }
    let profile = Profile::read(&source.open()?, Grouping { by_thread: options.by_thread, by_path: options.tree })?;
    let mut rows = sorted_rows(&profile, |figures| options.sort.key(figures));
    let beyond_top = rows.len().saturating_sub(top);
    rows.truncate(top);
    Ok(match (out.wants_json, options.csv) {
        (true, _) => json::write(&profile, &rows, options.tree, out),
        (_, true) => csv::write(&profile, &rows, options.tree, out),
        _ => table::write(&profile, &rows, beyond_top, out),
    }?)
}
