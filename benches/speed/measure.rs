//! Timing on a noisy machine: contenders take turns in short rounds, and each one's best round counts.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use aftertrace::trace::{Batch, Kind};

/// Enough for a round to cross many chunks.
pub const ROUND: u64 = 50_000;
/// Enough to outlast a neighbour on the same core, who can halve the speed for seconds.
pub const ROUNDS: u64 = 1000;

/// Something to time.
pub struct Row<'a> {
    name: &'static str,
    /// The most pairs that it should take.
    target: Option<f64>,
    round: Box<dyn FnMut() -> Duration + 'a>,
}

impl<'a> Row<'a> {
    /// A row that times `work`, which gets a number that differs from call to call.
    pub fn new(name: &'static str, target: impl Into<Option<f64>>, mut work: impl FnMut(u64) + 'a) -> Row<'a> {
        Row { name, target: target.into(), round: Box::new(move || round(&mut work)) }
    }
}

/// The time of [`ROUND`] calls of `work`.
#[inline(always)]
pub fn round(mut work: impl FnMut(u64)) -> Duration {
    let start = Instant::now();
    (0..ROUND).for_each(&mut work);
    start.elapsed()
}

#[inline(always)]
fn pair(_: u64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    let read = || unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    let read = Instant::now;
    black_box((read(), read()));
}

#[aftertrace::traced]
#[inline(never)]
pub fn call(number: u64) -> u64 {
    black_box(number)
}

/// The nanoseconds of one call in a round.
pub fn per_call(round: Duration) -> f64 {
    round.as_secs_f64() * 1e9 / ROUND as f64
}

/// The nanoseconds of a pair.
pub fn pair_ns() -> f64 {
    per_call((0..ROUNDS).map(|_| round(pair)).min().unwrap_or_default())
}

/// Times the rows beside a pair, prints them, and gives each one's cost in pairs.
pub fn compare(rows: Vec<Row<'_>>) -> Vec<f64> {
    let mut rows: Vec<_> =
        [Row::new("a pair", None, pair)].into_iter().chain(rows).map(|row| (row, Duration::MAX)).collect();
    for _ in 0..ROUNDS {
        rows.iter_mut().for_each(|(row, best)| *best = (row.round)().min(*best));
    }
    let pair = per_call(rows[0].1);
    for (row, best) in &rows {
        let unit = format!("pairs ({:.1} ns)", per_call(*best));
        report(row.name, per_call(*best) / pair, &unit, row.target.map(Target::AtMost));
    }
    rows[1..].iter().map(|(_, best)| per_call(*best) / pair).collect()
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Prints one figure, and whether it meets its target.
pub fn report(name: &str, figure: f64, unit: &str, target: impl Into<Option<Target>>) {
    let verdict = |met| if met { "met" } else { "MISSED" };
    let target = match target.into() {
        Some(Target::AtMost(most)) => format!("at most {most}: {}", verdict(figure <= most)),
        Some(Target::AtLeast(least)) => format!("at least {least}: {}", verdict(figure >= least)),
        None => String::new(),
    };
    println!("{}", format!("  {name:<46} {figure:>8.2} {unit:<18} {target}").trim_end());
}

/// The files in the folder that a variable names.
pub fn files_in(variable: &str) -> Vec<PathBuf> {
    let entries = std::env::var_os(variable).and_then(|folder| std::fs::read_dir(folder).ok());
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// How many records a trace has, and how many it says were lost. Changes of processor are not counted.
pub fn count_records(path: &Path) -> (u64, u64) {
    let (mut reader, mut batch) = (aftertrace::formats::open(path).expect("the trace opens"), Batch::new());
    let (mut kept, mut lost) = (0, 0);
    while reader.read(&mut batch).expect("the trace reads") {
        for record in batch.iter() {
            match record.kind {
                Kind::Lost { count, .. } => lost += count,
                Kind::Cpu { .. } => {}
                _ => kept += 1,
            }
        }
    }
    (kept, lost)
}
