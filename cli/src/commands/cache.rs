//! `cache`: which fields and functions miss the cache.

use std::io::{self, Write};

use aftertrace_core::trace::Printable;
use anyhow::{Result, ensure};

use crate::analysis::memory::cache::hierarchy::{Counts, MAX_LEVELS};
use crate::analysis::memory::cache::simulation::Simulation;
use crate::analysis::memory::geometry::Geometry;
use crate::analysis::memory::parts::Parts;
use crate::analysis::memory::{NO_ACCESSES, write_not_shown};
use crate::failure::Failure;
use crate::input::locate::SourceArgs;
use crate::input::summary::Summary;
use crate::print::json::Object;
use crate::print::{Bytes, Count, Screen, Table, plural};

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

struct Outcome {
    summary: Summary,
    levels: Vec<Geometry>,
    /// Where the levels are from, as a word and as a phrase.
    origin: (&'static str, &'static str),
    simulation: Simulation,
}

pub fn report(source: &SourceArgs, options: Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let usable = |levels: &Vec<Geometry>| levels.len() <= MAX_LEVELS && levels.is_sorted_by_key(|level| level.line);
    let problem = format!("give at most {MAX_LEVELS} levels, none with a shorter line than the one before");
    ensure!(usable(&options.levels), Failure::Usage(problem));
    let (levels, origin) = match Geometry::of_this_machine().filter(usable) {
        _ if !options.levels.is_empty() => (options.levels, ("given", "the given caches")),
        Some(levels) => (levels, ("machine", "this machine's caches")),
        None => {
            (Geometry::TYPICAL.to_vec(), ("typical", "typical caches, since this machine does not describe its own"))
        }
    };
    let parts = Parts::of(source)?;
    let (simulation, summary) = Simulation::run(&source.open()?, &levels, parts)?;
    let outcome = Outcome { summary, levels, origin, simulation };
    if json {
        writeln!(out, "{}", outcome.json(options.top.unwrap_or(usize::MAX)))?;
    } else {
        outcome.write_text(options.top.unwrap_or(15), screen, out)?;
    }
    Ok(())
}

fn percent(part: u64, whole: u64) -> String {
    if whole == 0 { "-".to_owned() } else { format!("{:.1}", 100.0 * part as f64 / whole as f64) }
}

impl Outcome {
    fn json(&self, top: usize) -> Object {
        let (simulation, total) = (&self.simulation, self.simulation.total());
        let levels = self.levels.iter().enumerate().map(|(at, level)| {
            let shape = Object::new().raw("level", at + 1).raw("size", level.size).raw("ways", level.ways);
            shape.raw("line", level.line).raw("accesses", total.reaching(at)).raw("misses", total.misses(at))
        });
        let row = |(name, counts): (&str, Counts)| {
            let misses = (0..self.levels.len()).map(|level| counts.misses(level));
            Object::new().text("name", name).raw("accesses", counts.reaching(0)).list("misses", misses)
        };
        (self.summary.report("cache").text("geometry", self.origin.0))
            .raw("reads", simulation.accesses.reads)
            .raw("writes", simulation.accesses.writes)
            .list("levels", levels)
            .list("fields", simulation.by_field().into_iter().take(top).map(row))
            .list("functions", simulation.by_function(&self.summary.catalog).into_iter().take(top).map(row))
    }

    fn write_text(&self, top: usize, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        let (simulation, total) = (&self.simulation, self.simulation.total());
        self.summary.write_text(out, screen)?;
        writeln!(out)?;
        if total.reaching(0) == 0 {
            return screen.paragraph(out, 0, NO_ACCESSES);
        }
        let (reads, writes) = (plural(simulation.accesses.reads, "read"), plural(simulation.accesses.writes, "write"));
        let mut text = format!("{reads} and {writes}, through {}.", self.origin.1);
        if simulation.accesses.has_several_threads {
            text += " All threads share them here; --thread picks one.";
        }
        if !self.summary.tally.losses.is_empty() {
            text += " Records were lost, so the counts are of a part of the run.";
        }
        screen.paragraph(out, 0, &text)?;
        let mut table = Table::new(0, &["level", "size", "ways", "line", "accesses", "misses", "miss %"]);
        for (at, level) in self.levels.iter().enumerate() {
            let (accesses, misses) = (total.reaching(at), total.misses(at));
            let mut row = vec![format!("L{}", at + 1), Bytes(level.size).to_string()];
            row.extend([level.ways, level.line, accesses, misses].map(|number| Count(number).to_string()));
            row.push(percent(misses, accesses));
            table.push(row);
        }
        writeln!(out)?;
        table.write(out, screen)?;
        self.write_rows("field", &simulation.by_field(), top, screen, out)?;
        self.write_rows("function", &simulation.by_function(&self.summary.catalog), top, screen, out)
    }

    fn write_rows(
        &self,
        noun: &str,
        rows: &[(&str, Counts)],
        top: usize,
        screen: Screen,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let titles = [noun, "accesses", "L1 miss %", "L1 misses", "L2 misses", "L3 misses", "L4 misses"];
        let mut table = Table::new(0, &titles[..3 + self.levels.len()]);
        for (name, counts) in rows.iter().take(top) {
            let (accesses, rate) = (Count(counts.reaching(0)), percent(counts.misses(0), counts.reaching(0)));
            let misses = (0..self.levels.len()).map(|level| Count(counts.misses(level)).to_string());
            table.push([Printable(name).to_string(), accesses.to_string(), rate].into_iter().chain(misses).collect());
        }
        writeln!(out)?;
        table.write(out, screen)?;
        write_not_shown(out, screen, rows.len(), top, noun)
    }
}
