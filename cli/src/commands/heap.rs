//! `heap`: who holds memory.

use std::io;

use aftertrace_core::trace::{Nanos, Printable};
use anyhow::Result;

use super::header::{write_header, write_json_report};
use super::memory::write_not_shown;
use crate::analysis::memory::NO_FUNCTION;
use crate::analysis::memory::heap::{BlockSource, HeapFigures, HeapUse, PathUse, analyse};
use crate::input::source::TraceSource;
use crate::print::{Bytes, Count, Printer, TextTable, Timestamp, plural};

/// How many callers the text shows for a path, and how many frames the JSON lists.
const CALLERS_SHOWN: usize = 3;
const FRAMES_LISTED: usize = 256;
const NO_BLOCKS: &str =
    "The trace has no allocations. Make `aftertrace::memory::Alloc` the program's global allocator.";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "heap")]
pub struct Options {
    /// What to sort by, the largest first
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t, ignore_case = true)]
    sort: HeapColumn,
    /// Only the first N call paths [default: 15, or all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum HeapColumn {
    #[default]
    Peak,
    Live,
    Allocated,
    Count,
}

pub fn report(source: &TraceSource<'_>, options: &Options, out: &mut Printer<'_>) -> Result<()> {
    let key = |figures: &HeapFigures| match options.sort {
        HeapColumn::Peak => figures.peak_bytes,
        HeapColumn::Live => figures.live_bytes,
        HeapColumn::Allocated => figures.allocated_bytes,
        HeapColumn::Count => figures.count().into(),
    };
    if out.wants_json {
        let (summary, result) = analyse(source, key, options.top.unwrap_or(usize::MAX), FRAMES_LISTED)?;
        return Ok(write_json_report("heap", &summary, result, out)?);
    }
    let (summary, result) = analyse(source, key, options.top.unwrap_or(15), 1 + FRAMES_LISTED)?;
    write_header(&summary, out)?;
    writeln!(out)?;
    Ok(write_text(&result, out)?)
}

fn bytes(count: u128) -> String {
    Bytes(u64::try_from(count).unwrap_or(u64::MAX)).to_string()
}

fn write_text(result: &HeapUse, out: &mut Printer<'_>) -> io::Result<()> {
    if result.path_count == 0 && result.unmatched_frees == 0 {
        return out.paragraph(0, NO_BLOCKS);
    }
    out.paragraph(0, &totals(result))?;
    let mut table = TextTable::new(0, &["allocated in", "count", "bytes", "peak", "at peak", "live", "unknown"]);
    for PathUse { labels, file, line, figures, at_peak_bytes, .. } in &result.paths {
        let name = labels.last().map_or(NO_FUNCTION, String::as_str);
        let mut row = vec![Printable(name).to_string(), Count(figures.count()).to_string()];
        row.extend([figures.allocated_bytes, figures.peak_bytes, *at_peak_bytes, figures.live_bytes].map(bytes));
        row.extend((figures.unknown_bytes > 0).then(|| bytes(figures.unknown_bytes)));
        table.push(row);
        if !file.is_empty() {
            table.push(vec![format!("  at {}:{line}", Printable(file))]);
        }
        // An instrumented program allocates deep inside the standard library, whose frames explain little.
        let callers = labels.iter().rev().skip(1).filter(|name| !is_standard(name));
        callers.take(CALLERS_SHOWN).for_each(|caller| table.push(vec![format!("  {}", Printable(caller))]));
    }
    writeln!(out)?;
    table.write(out)?;
    write_not_shown(out, result.path_count, result.paths.len(), "path")
}

fn totals(result: &HeapUse) -> String {
    let (HeapUse { total, peak_time_ns, unmatched_frees, .. }, mut text) = (result, String::new());
    if result.blocks == BlockSource::Annotations {
        text += "The trace has no records of the allocator, so these are its annotations. ";
    }
    text += &format!(
        "{} and {} took {}. The peak was {}, at {}s. Live at the end: {} in {}.",
        plural(total.allocations, "allocation"),
        plural(total.reallocations, "reallocation"),
        bytes(total.allocated_bytes),
        bytes(total.peak_bytes),
        Timestamp(Nanos(*peak_time_ns)),
        bytes(total.live_bytes),
        plural(total.live_blocks, "block"),
    );
    if !result.complete {
        let (size, blocks) = (bytes(total.unknown_bytes), plural(total.unknown_blocks, "block"));
        text += " Records were lost, so the peaks may be wrong either way";
        text += &match total.unknown_blocks {
            0 => ".".to_owned(),
            _ => format!(", and whether {size} more in {blocks} was freed is unknown."),
        };
    }
    if *unmatched_frees > 0 {
        text += &format!(" Not counted: {} of blocks from outside the trace.", plural(*unmatched_frees, "free"));
    }
    text
}

fn is_standard(function: &str) -> bool {
    ["alloc::", "core::", "std::", "hashbrown::"].iter().any(|name| function.trim_start_matches('<').starts_with(name))
}
