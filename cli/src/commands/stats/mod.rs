//! `stats`: where the time goes.

mod compare;
mod export;
mod table;

use std::cmp::Reverse;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
pub use compare::report as compare;
pub use export::with_figures;

use crate::analysis::profile::{Grouping, Profile, Row};
use crate::input::source::Source;
use crate::print::Screen;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "stats")]
pub struct Options {
    /// What to sort by, the largest first
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t, ignore_case = true)]
    pub sort: Sort,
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
pub enum Sort {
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

/// A row's times in nanoseconds, where it has them.
struct Times {
    total: Option<u64>,
    own: Option<u64>,
    p50: Option<u64>,
    p99: Option<u64>,
    p999: Option<u64>,
    max: Option<u64>,
    busy: Option<u64>,
    waiting: Option<u64>,
}

impl Times {
    fn of(row: &Row) -> Times {
        let timed = |nanos: u64| (row.durations.count() > 0).then_some(nanos);
        let [p50, p99, p999] = [500, 990, 999].map(|rank| row.durations.permille(rank).map(|nanos| nanos.0));
        let (total, own, max) = (timed(row.total), timed(row.own), row.durations.max().map(|nanos| nanos.0));
        let busy = timed(row.busy).filter(|_| row.is_span);
        Times { total, own, p50, p99, p999, max, busy, waiting: busy.map(|busy| row.total.saturating_sub(busy)) }
    }
}

impl Sort {
    fn figure(self, row: &Row) -> Option<u64> {
        let times = Times::of(row);
        match self {
            Sort::Total => times.total,
            Sort::Own => times.own,
            Sort::Count => Some(row.calls()),
            Sort::P50 => times.p50,
            Sort::P99 => times.p99,
            Sort::P999 => times.p999,
            Sort::Max => times.max,
            Sort::Busy => times.busy,
            Sort::Waiting => times.waiting,
            Sort::Errors => Some(row.errors),
            Sort::Name => None,
        }
    }
}

pub fn report(source: &Source<'_>, options: &Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let profile = Profile::read(source, Grouping { by_thread: options.by_thread, by_path: options.tree })?;
    let mut rows = ordered(&profile, options.sort);
    rows.truncate(options.top.unwrap_or(usize::MAX));
    if json {
        export::write_json(&profile, &rows, options.tree, out)?;
    } else if options.csv {
        export::write_csv(&profile, &rows, options.tree, out)?;
    } else {
        table::write(&profile, &rows, screen, out)?;
    }
    Ok(())
}

/// Each row before its children; siblings by thread, then by `sort`.
fn ordered(profile: &Profile, sort: Sort) -> Vec<&Row> {
    let mut sorted: Vec<_> = profile.rows.iter().enumerate().collect();
    sorted.sort_by_cached_key(|&(_, row)| {
        let thread = row.thread.map(|thread| profile.summary.catalog.thread(thread).number);
        Reverse((thread, Reverse(sort.figure(row)), profile.name(row)))
    });
    let (mut pending, mut children) = (Vec::new(), vec![Vec::new(); sorted.len()]);
    for (index, row) in sorted {
        row.parent.map_or(&mut pending, |parent| &mut children[parent]).push(index);
    }
    let next = || pending.pop().inspect(|&index| pending.append(&mut children[index]));
    std::iter::from_fn(next).map(|index| &profile.rows[index]).collect()
}
