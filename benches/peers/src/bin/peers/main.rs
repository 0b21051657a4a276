//! Runs aftertrace beside its peers, and reports. `docs/peers.md` has the method.

mod chart;
mod examples;
mod figures;
mod footprint;
mod lineup;
mod places;
mod table;
mod trials;

use anyhow::{Context, Result, bail, ensure};

use crate::figures::Row;
use crate::lineup::Entry;
use crate::places::Places;
use crate::trials::PASSES;

const USAGE: &str = "\
usage: peers [NAME..]           measure, read the outputs back, and report
       peers time PASS [NAME..] only the timed part of pass 1, 2 or 3; the outputs stay in /dev/shm
       peers report             read back what `time` left, and report all results so far

A NAME is `examples`, `footprint`, or the start of a row's id, such as `dial9` or `ours-stream`. With none, it is all.
Results replace earlier ones of the same row and pass, and the others stay.";

/// A measurement that is no row of the table, and gives Markdown of its own.
type Extra = (&'static str, fn(&Places) -> Result<String>);
const EXTRAS: [Extra; 2] = [("examples", examples::measure), ("footprint", footprint::measure)];

fn main() -> Result<()> {
    ensure!(!cfg!(debug_assertions), "run it with --release");
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let places = Places::find()?;
    match arguments[..] {
        ["--help" | "-h"] => println!("{USAGE}"),
        ["report"] => report(&places)?,
        ["time", pass, ref names @ ..] => {
            let pass = pass.parse().ok().filter(|pass| (1..=PASSES).contains(pass)).context(USAGE)?;
            measure(&places, names, &[pass], |_, _| Ok(()))?;
        }
        _ => {
            let passes: Vec<_> = (1..=PASSES).collect();
            measure(&places, &arguments, &passes, |entry, pass| trials::read_back(&places, entry, pass))?;
            report(&places)?;
        }
    }
    Ok(())
}

fn measure(places: &Places, names: &[&str], passes: &[u32], after: impl Fn(&Entry, u32) -> Result<()>) -> Result<()> {
    let entries = lineup::entries();
    let ids: Vec<_> = entries.iter().map(Entry::id).chain(EXTRAS.map(|extra| extra.0.to_owned())).collect();
    if let Some(name) = names.iter().find(|&name| !ids.iter().any(|id| id.starts_with(name))) {
        bail!("nothing is called `{name}`\n\n{USAGE}\n\nThe ids: {}", ids.join(" "));
    }
    let wanted = |id: &str| names.is_empty() || names.iter().any(|name| id.starts_with(name));
    places.build()?;
    for &pass in passes {
        for entry in entries.iter().filter(|entry| wanted(&entry.id())) {
            eprintln!("pass {pass} of {PASSES}: {}", entry.id());
            trials::record(places, entry, pass)?;
            after(entry, pass)?;
        }
    }
    for (name, measure) in EXTRAS.into_iter().filter(|extra| wanted(extra.0)) {
        eprintln!("{name}");
        places.save(name, &measure(places)?)?;
    }
    Ok(())
}

fn report(places: &Places) -> Result<()> {
    let mut results = Vec::new();
    for entry in lineup::entries() {
        (1..=PASSES).try_for_each(|pass| trials::read_back(places, &entry, pass))?;
        results.push((entry, trials::runs(places, &entry)?));
    }
    results.retain(|(_, runs)| !runs.is_empty());
    let mut parts = Vec::new();
    let pairs = results.iter().flat_map(|(_, runs)| runs).map(|run| run.pair_ns);
    if let Some(pair_ns) = pairs.min_by(f64::total_cmp) {
        let rows: Vec<_> = results.iter().map(|(entry, runs)| Row::new(*entry, runs, pair_ns)).collect();
        parts.push(format!("A pair takes {pair_ns:.1} ns.\n"));
        parts.extend([table::table(&rows), table::aims(&rows), table::losses(&rows)]);
        let chart = places.results.join("peers.svg");
        std::fs::write(&chart, chart::draw(&rows, pair_ns))?;
        eprintln!("The chart is {}", chart.display());
    }
    for (name, _) in EXTRAS {
        parts.extend(places.load::<String>(name)?);
    }
    ensure!(!parts.is_empty(), "nothing has been measured yet\n\n{USAGE}");
    print!("{}", parts.join("\n"));
    Ok(())
}
