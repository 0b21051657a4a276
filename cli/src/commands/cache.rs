//! `cache`: which fields and functions miss the cache.

use std::io;

use aftertrace_core::trace::Printable;
use anyhow::{Result, ensure};

use super::header::{write_header, write_json_report};
use super::memory::{NO_ACCESSES, write_not_shown};
use crate::analysis::memory::cache::{
    CacheMisses, GeometrySource, LevelMisses, MAX_LEVELS, MissRow, analyse, can_simulate,
};
use crate::analysis::memory::geometry::Geometry;
use crate::analysis::memory::parts::FieldMap;
use crate::failure::Failure;
use crate::input::locate::SourceArgs;
use crate::input::summary::Summary;
use crate::print::{Bytes, Count, Printer, TextTable, plural};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "cache")]
pub struct Options {
    /// A level of the cache, the nearest first; repeat it for more [default: this machine's]
    #[arg(long = "level", value_name = "SIZE,WAYS[,LINE]")]
    levels: Vec<Geometry>,
    /// Only the first N fields and functions [default: 15, or all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

pub fn report(source: &SourceArgs, options: Options, out: &mut Printer<'_>) -> Result<()> {
    let problem = format!("give at most {MAX_LEVELS} levels, none with a shorter line than the one before");
    ensure!(can_simulate(&options.levels), Failure::Usage(problem));
    let (summary, mut result) = analyse(FieldMap::new(source.whole_if_selecting()?)?, &source.open()?, options.levels)?;
    if !out.wants_json {
        return Ok(write_text(&summary, &result, options.top.unwrap_or(15), out)?);
    }
    result.fields.truncate(options.top.unwrap_or(usize::MAX));
    result.functions.truncate(options.top.unwrap_or(usize::MAX));
    Ok(write_json_report("cache", &summary, result, out)?)
}

fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "-".to_owned() } else { format!("{:.1}", 100.0 * part as f64 / whole as f64) }
}

fn write_text(summary: &Summary, result: &CacheMisses, top: usize, out: &mut Printer<'_>) -> io::Result<()> {
    write_header(summary, out)?;
    writeln!(out)?;
    if result.levels[0].accesses == 0 {
        return out.paragraph(0, NO_ACCESSES);
    }
    let caches = match result.geometry {
        GeometrySource::Given => "the given caches",
        GeometrySource::Machine => "this machine's caches",
        GeometrySource::Typical => "typical caches, since this machine does not describe its own",
    };
    let mut text =
        format!("{} and {}, through {caches}.", plural(result.reads, "read"), plural(result.writes, "write"));
    if result.has_several_threads {
        text += " All threads share them here; --thread picks one.";
    }
    if !summary.tally.losses.is_empty() {
        text += " Records were lost, so the counts are of a part of the run.";
    }
    out.paragraph(0, &text)?;
    let mut table = TextTable::new(0, &["level", "size", "ways", "line", "accesses", "misses", "miss %"]);
    for &LevelMisses { level, geometry, accesses, misses } in &result.levels {
        let mut row = vec![format!("L{level}"), Bytes(geometry.size).to_string()];
        row.extend([geometry.ways, geometry.line, accesses, misses].map(|number| Count(number).to_string()));
        row.push(percent(misses, accesses));
        table.push(row);
    }
    writeln!(out)?;
    table.write(out)?;
    for (noun, rows) in [("field", &result.fields), ("function", &result.functions)] {
        let titles = [noun, "accesses", "L1 miss %", "L1 misses", "L2 misses", "L3 misses", "L4 misses"];
        let mut table = TextTable::new(0, &titles[..3 + result.levels.len()]);
        for MissRow { name, label, accesses, misses } in rows.iter().take(top) {
            let label = label.as_ref().unwrap_or(name);
            let cells = [Printable(label).to_string(), Count(*accesses).to_string(), percent(misses[0], *accesses)];
            table.push(cells.into_iter().chain(misses.iter().map(|&count| Count(count).to_string())).collect());
        }
        writeln!(out)?;
        table.write(out)?;
        write_not_shown(out, rows.len(), top, noun)?;
    }
    Ok(())
}
