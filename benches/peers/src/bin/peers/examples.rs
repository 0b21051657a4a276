//! How much recording slows the examples down: the same program, with `AFTERTRACE` on and off in turns.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use peers::usage::children_cpu_ns;

use crate::figures::{median, number};
use crate::places::{CRATE, Places};

const TURNS: usize = 13;
/// The rings wrap after half of these, so starting the recorder is a small part of the cost.
const REQUESTS: u32 = 150_000;

/// Runs an example once, and gives the seconds that its work took.
type Example = fn(Command) -> Result<f64>;
const EXAMPLES: &[(&str, Example)] = &[("indexer", index), ("service", serve)];

/// Gives a Markdown table.
pub fn measure(places: &Places) -> Result<String> {
    let mut text = "| Example | Off, ms | On, ms | Elapsed | CPU |\n|---|--:|--:|--:|--:|\n".to_owned();
    for &(name, example) in EXAMPLES {
        let run = |recording: &str| -> Result<[f64; 2]> {
            let (mut command, before) = (places.command(name), children_cpu_ns());
            command.env("AFTERTRACE", recording).env("AFTERTRACE_LIVE_DIR", places.fresh("live")?);
            Ok([example(command)? * 1e3, children_cpu_ns() - before])
        };
        let turns = (0..TURNS).map(|_| Ok([run("off")?, run("on")?])).collect::<Result<Vec<_>>>()?;
        let [off, on] = [0, 1].map(|side| number(median(turns.iter().map(|turn| turn[side][0])).unwrap_or(f64::NAN)));
        let [elapsed, cpu] = [0, 1].map(|figure| spread(turns.iter().map(|[off, on]| on[figure] / off[figure])));
        text += &format!("| {name} | {off} | {on} | {elapsed} | {cpu} |\n");
    }
    Ok(text)
}

/// The median of ratios as a change in percent, with their quartiles.
fn spread(ratios: impl Iterator<Item = f64>) -> String {
    let mut changes: Vec<_> = ratios.map(|ratio| 100.0 * (ratio - 1.0)).collect();
    changes.sort_by(f64::total_cmp);
    let [low, middle, high] = [1, 2, 3].map(|quarter| changes[(changes.len() - 1) * quarter / 4]);
    format!("{middle:+.1}% ({low:+.1} to {high:+.1})")
}

/// Indexes the library's sources. The example traces a call for each line.
fn index(mut indexer: Command) -> Result<f64> {
    let start = Instant::now();
    indexer.arg(format!("{CRATE}/../../src")).args(["--threads", "2", "--passes", "40"]).stdout(Stdio::null());
    ensure!(indexer.status()?.success(), "the indexer failed");
    Ok(start.elapsed().as_secs_f64())
}

/// The service sends itself requests on loopback, and ends with `...: N a second`.
fn serve(mut service: Command) -> Result<f64> {
    let output = service.args(["--requests", &REQUESTS.to_string()]).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the service failed");
    let said = String::from_utf8(output.stdout)?;
    let rate: f64 = said.split_whitespace().nth_back(2).context("the service gave no rate")?.parse()?;
    Ok(f64::from(REQUESTS) / rate)
}
