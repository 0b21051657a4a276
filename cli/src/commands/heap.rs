//! `heap`: who holds memory.

use std::cmp::Reverse;
use std::io::{self, Write};

use aftertrace_core::trace::{HEAP_TYPES, Kind, Origin, Printable};
use anyhow::Result;

use crate::analysis::memory::heap::accounting::{Block, Figures, Ledger};
use crate::analysis::memory::heap::paths::{Path, Paths};
use crate::analysis::memory::{function_name, write_not_shown};
use crate::input::source::Source;
use crate::input::summary::Summary;
use crate::print::json::{Object, Quoted};
use crate::print::{Bytes, Count, Screen, Table, Timestamp, plural};

/// How many callers the text, and the JSON, give for a path.
const CALLERS_SHOWN: usize = 3;
const FRAMES_LISTED: usize = 256;
const NO_BLOCKS: &str =
    "The trace has no allocations. Make `aftertrace::memory::Alloc` the program's global allocator.";

#[derive(Clone, Debug, clap::Args)]
#[group(id = "heap")]
pub struct Options {
    /// What to sort by, the largest first
    #[arg(long, value_name = "COLUMN", value_enum, default_value_t, ignore_case = true)]
    sort: Sort,
    /// Only the first N call paths [default: 15, or all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Sort {
    #[default]
    Peak,
    Live,
    Allocated,
    Count,
}

struct Outcome {
    summary: Summary,
    /// `Annotation` for a trace without the allocator's records, as Cacheray's are.
    origin: Origin,
    ledger: Ledger,
    paths: Paths,
    rows: Vec<(Path, Figures)>,
    is_whole: bool,
}

pub fn report(source: &Source<'_>, options: &Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let mut outcome = Outcome::read(source)?;
    outcome.rows.sort_by_key(|&(_, figures)| {
        let first = match options.sort {
            Sort::Peak => figures.peak,
            Sort::Live => figures.live,
            Sort::Allocated => figures.allocated,
            Sort::Count => (figures.allocations + figures.reallocations).into(),
        };
        Reverse((first, figures.allocated))
    });
    if json {
        writeln!(out, "{}", outcome.json(options.top.unwrap_or(usize::MAX)))?;
    } else {
        outcome.write_text(options.top.unwrap_or(15), screen, out)?;
    }
    Ok(())
}

fn bytes(count: u128) -> String {
    Bytes(u64::try_from(count).unwrap_or(u64::MAX)).to_string()
}

fn with_figures(object: Object, figures: &Figures) -> Object {
    (object.raw("allocations", figures.allocations).raw("reallocations", figures.reallocations))
        .raw("allocated_bytes", figures.allocated)
        .raw("peak_bytes", figures.peak)
        .raw("live_bytes", figures.live)
        .raw("live_blocks", figures.live_blocks)
        .raw("unknown_bytes", figures.unknown)
        .raw("unknown_blocks", figures.unknown_blocks)
}

impl Outcome {
    fn read(source: &Source<'_>) -> Result<Outcome> {
        let (mut heap, mut annotated, mut paths) = (Ledger::default(), Ledger::default(), Paths::default());
        // A gap may last until its thread's next record. Any block from before the end of one may have been freed in it.
        let (mut serial, mut sound_from, mut in_gap) = (0, 0, Vec::<bool>::new());
        let summary = source.scan(|catalog, record| {
            serial += 1;
            let is_loss = matches!(record.kind, Kind::Lost { .. });
            if std::mem::replace(record.thread.entry(&mut in_gap), is_loss) || is_loss {
                sound_from = serial;
            }
            match record.kind {
                Kind::Annotate(region) => {
                    let (site, path) = (catalog.site(region.site), paths.current(record.thread));
                    let (size, is_reallocation) =
                        (site.number.saturating_mul(region.count), site.name == HEAP_TYPES[1]);
                    let ledger = if region.origin == Origin::Heap { &mut heap } else { &mut annotated };
                    ledger.allocate(record.time, region.address, Block { size, path, serial, is_reallocation });
                }
                Kind::Release { address, origin: Origin::Heap } => heap.free(address),
                Kind::Release { address, .. } => annotated.free(address),
                _ => paths.push(record),
            }
        })?;
        if summary.catalog.damage_count() > 0 && sound_from == 0 {
            sound_from = u64::MAX;
        }
        let has_heap = heap.frees + heap.total.allocations + heap.total.reallocations > 0;
        let (origin, mut ledger) = if has_heap { (Origin::Heap, heap) } else { (Origin::Annotation, annotated) };
        Ok(Outcome { summary, origin, rows: ledger.close(sound_from), ledger, paths, is_whole: sound_from == 0 })
    }

    /// The innermost first.
    fn names(&self, path: Path) -> impl Iterator<Item = &str> {
        self.paths.sites(path).map(|site| &*self.summary.catalog.site(site).name)
    }

    fn json(&self, top: usize) -> Object {
        let paths = self.rows.iter().take(top).map(|(path, figures)| {
            let names: Vec<_> = self.names(*path).take(FRAMES_LISTED).map(Quoted).collect();
            with_figures(Object::new().list("path", names.iter().rev()), figures).raw("at_peak_bytes", figures.at_peak)
        });
        let blocks = if self.origin == Origin::Heap { "allocations" } else { "annotations" };
        let report = self.summary.report("heap").text("blocks", blocks).raw("complete", self.is_whole);
        (with_figures(report, &self.ledger.total).raw("peak_time_ns", self.ledger.peak_time.0))
            .raw("unmatched_frees", self.ledger.unmatched_frees)
            .list("paths", paths)
    }

    fn write_text(&self, top: usize, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        self.summary.write_text(out, screen)?;
        writeln!(out)?;
        if self.rows.is_empty() && self.ledger.frees == 0 {
            return screen.paragraph(out, 0, NO_BLOCKS);
        }
        screen.paragraph(out, 0, &self.totals())?;
        let mut table = Table::new(0, &["allocated in", "count", "bytes", "peak", "at peak", "live", "unknown"]);
        for &(path, figures) in self.rows.iter().take(top) {
            let name = function_name(&self.summary.catalog, self.paths.sites(path).next());
            let mut row =
                vec![Printable(name).to_string(), Count(figures.allocations + figures.reallocations).to_string()];
            row.extend([figures.allocated, figures.peak, figures.at_peak, figures.live].map(bytes));
            row.extend((figures.unknown > 0).then(|| bytes(figures.unknown)));
            table.push(row);
            // An instrumented program allocates deep inside the standard library, which says little.
            let callers = self.names(path).skip(1).take(FRAMES_LISTED).filter(|name| !is_standard(name));
            callers.take(CALLERS_SHOWN).for_each(|caller| table.push(vec![format!("  {}", Printable(caller))]));
        }
        writeln!(out)?;
        table.write(out, screen)?;
        write_not_shown(out, screen, self.rows.len(), top, "path")
    }

    fn totals(&self) -> String {
        let (Ledger { total, peak_time, unmatched_frees, .. }, mut text) = (&self.ledger, String::new());
        if self.origin != Origin::Heap {
            text += "The trace has no records of the allocator, so these are its annotations. ";
        }
        text += &format!(
            "{} and {} took {}. The peak was {}, at {}s. Live at the end: {} in {}.",
            plural(total.allocations, "allocation"),
            plural(total.reallocations, "reallocation"),
            bytes(total.allocated),
            bytes(total.peak),
            Timestamp(*peak_time),
            bytes(total.live),
            plural(total.live_blocks, "block"),
        );
        if !self.is_whole {
            let (size, blocks) = (bytes(total.unknown), plural(total.unknown_blocks, "block"));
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
}

fn is_standard(function: &str) -> bool {
    ["alloc::", "core::", "std::", "hashbrown::"].iter().any(|name| function.trim_start_matches('<').starts_with(name))
}
