//! The instructions that recording adds to a call, counted by callgrind. Unlike times, they repeat on any machine.
//!
//! A pause before and inside each call makes the recorder take the path that it takes in real programs. Callgrind counts
//! neither the pauses nor `sched_getcpu`, which is slower under valgrind than it really is.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::process::{Command, ExitCode};

use aftertrace::Builder;

use crate::work::{self, BARE_RING, Setup, UNTRACED, Work};
use crate::{child, clock};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/instructions.json");
const TOLERANCE: f64 = 1.05;
/// The rings are small, so that the warm-up wraps them and the counted calls reuse chunks.
const MEMORY: u64 = 512 << 10;
const WARM_UP: u64 = 30_000;
const CALLS: u64 = 10_000;

/// Instructions, by row.
type Counts = BTreeMap<String, u64>;

/// What to do with the counts that the repository has for this compiler.
#[derive(PartialEq, Eq)]
pub enum Recorded {
    Show,
    Check,
    Replace,
}

pub fn print(action: Recorded) -> ExitCode {
    let text = std::fs::read_to_string(RECORDED).expect("the recorded counts exist");
    let mut by_compiler: BTreeMap<String, Counts> = serde_json::from_str(&text).expect("they are JSON");
    let (compiler, counts) = (compiler(), count_all());
    let recorded = by_compiler.remove(&compiler).unwrap_or_default();
    println!("\n{:<66} {:>6} {:>9}", format!("Added instructions, {compiler}"), "now", "recorded");
    for (row, count) in &counts {
        println!("{row:<66} {count:>6} {:>9}", recorded.get(row).map_or("none".to_owned(), u64::to_string));
    }
    let has_risen = |(row, count): &&(String, u64)| recorded.get(row).is_some_and(|&was| is_over(*count, was));
    let risen: Vec<_> = counts.iter().filter(has_risen).map(|(row, _)| row).collect();
    if action == Recorded::Check && !risen.is_empty() {
        eprintln!("These have risen by more than 5%: {risen:?}");
        return ExitCode::FAILURE;
    }
    if action == Recorded::Replace {
        by_compiler.insert(compiler, counts.into_iter().collect());
        let text = serde_json::to_string_pretty(&by_compiler).expect("the counts are numbers");
        std::fs::write(RECORDED, text + "\n").expect("the counts are written");
    }
    ExitCode::SUCCESS
}

fn is_over(count: u64, recorded: u64) -> bool {
    count as f64 > recorded as f64 * TOLERANCE
}

/// As "rustc 1.95.0 for x86_64".
fn compiler() -> String {
    let output = Command::new("rustc").arg("--version").output().expect("rustc starts");
    let version = String::from_utf8_lossy(&output.stdout);
    format!("{} for {}", version.split(" (").next().unwrap_or_default(), std::env::consts::ARCH)
}

fn works(setup: Setup) -> impl Iterator<Item = &'static Work> {
    [&UNTRACED, &BARE_RING].into_iter().chain(setup.works())
}

fn count_all() -> Vec<(String, u64)> {
    let [subscriber, layer, registry] = Setup::ALL.map(count);
    let added = |with: u64, without: u64| (with - without + CALLS / 2) / CALLS;
    let alone = |work: &Work| (work.name.to_owned(), added(subscriber[work.name], subscriber[UNTRACED.name]));
    let as_layer = |work: &Work| (work::layer_row(work), added(layer[work.name], registry[work.name]));
    works(Setup::Subscriber).skip(1).map(alone).chain(Setup::Layer.works().iter().map(as_layer)).collect()
}

/// The instructions of all the counted calls of each work.
fn count(setup: Setup) -> Counts {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = folder.path().join("counts").display().to_string();
    let options = [
        "valgrind",
        "--quiet",
        "--tool=callgrind",
        &format!("--callgrind-out-file={file}"),
        "--separate-threads=yes",
        "--toggle-collect=uncounted_pause",
        "--toggle-collect=sched_getcpu",
        "--collect-atstart=yes",
        "--zero-before=counted_calls",
        "--dump-after=counted_calls",
    ];
    child::run(&options.map(str::to_owned), "instructions", setup.name());
    let total = |dump: usize| {
        let text = std::fs::read_to_string(format!("{file}.{dump}-01")).expect("callgrind has dumped the main thread");
        text.lines().find_map(|line| line.strip_prefix("totals: ")?.parse().ok()).expect("the dump has a total")
    };
    works(setup).zip(1..).map(|(work, dump)| (work.name.to_owned(), total(dump))).collect()
}

/// The program that callgrind runs.
pub fn run_counted(setup: Setup) {
    setup.install(Builder::new().memory(MEMORY));
    for work in works(setup) {
        (0..WARM_UP).for_each(|number| work.back_to_back.call(number));
        work.with_pause.call(0);
        counted_calls(black_box(work.with_pause));
    }
    child::check_records(setup.records() * (WARM_UP + 1 + CALLS));
}

#[inline(never)]
#[unsafe(no_mangle)]
fn counted_calls(function: work::Function) {
    for number in 0..CALLS {
        clock::uncounted_pause();
        function.call(number);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_rise_of_over_five_percent_is_too_much() {
        assert_eq!([90, 105, 106].map(|count| super::is_over(count, 100)), [false, false, true]);
    }
}
