//! Work whose every record can be checked, and the check.

use std::collections::HashMap;

use aftertrace::trace::{Datum, Kind, LossCause, Outcome, Start, ThreadId};
use aftertrace::{event, traced};

use crate::traces::Trace;

/// The records of one [`step`].
pub const STEP_RECORDS: u64 = 5;

/// Text whose length and letters follow from `n`.
fn text_for(n: u64) -> &'static str {
    &"the quick brown fox jumps over the lazy dog, and then runs all the way home"[(n % 23) as usize..]
        [..(n % 47) as usize]
}

#[traced(args(n, text = text_for(n)))]
pub fn step(n: u64) {
    leaf();
    event!("stepped", n, check = !n);
}

#[traced]
fn leaf() {}

/// What a thread's steps came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub kept: u64,
    pub lost: u64,
}

/// Checks each thread named `stepper`, which must have made steps 0, 1, 2 and so on, and nothing else: every record
/// is the one that belongs at its place, counting those that are reported as lost.
pub fn check_steps(trace: &Trace) -> Vec<Tally> {
    let mut tallies: HashMap<ThreadId, Tally> = HashMap::new();
    for record in trace.records.iter().filter(|record| trace.catalog.thread(record.thread).name == "stepper") {
        let tally = tallies.entry(record.thread).or_default();
        let place = tally.kept + tally.lost;
        let (n, name) = (place / STEP_RECORDS, &trace.catalog.site(record.kind.site().unwrap_or_default()).name);
        let values: Vec<_> = record.fields.iter().map(|(_, datum)| datum).collect();
        let is_right = match (record.kind, place % STEP_RECORDS) {
            (Kind::Cpu { .. } | Kind::Enter { start: Start::Restored, .. }, _) => continue,
            (Kind::Exit { outcome: Outcome::Unknown, .. }, _) => continue,
            (Kind::Lost { count, cause }, _) => {
                assert_eq!(cause, LossCause::Overwritten);
                tally.lost += count;
                continue;
            }
            (Kind::Enter { start: Start::Recorded, .. }, 0) => {
                name.ends_with("step") && values == [Datum::Uint(n), Datum::Str(text_for(n).into())]
            }
            (Kind::Enter { start: Start::Recorded, .. }, 1) | (Kind::Exit { .. }, 2) => name.ends_with("leaf"),
            (Kind::Event { .. }, 3) => values == [Datum::Uint(n), Datum::Uint(!n)],
            (Kind::Exit { .. }, 4) => name.ends_with("step"),
            _ => false,
        };
        assert!(is_right, "record {place} of its thread is {} {:?}", trace.describe(record), record.kind);
        tally.kept += 1;
    }
    tallies.into_values().collect()
}

/// Starts a thread with a name.
pub fn spawn<R: Send + 'static>(name: &str, body: impl FnOnce() -> R + Send + 'static) -> std::thread::JoinHandle<R> {
    std::thread::Builder::new().name(name.into()).stack_size(256 << 10).spawn(body).expect("a thread starts")
}

/// Makes `count` steps on each of `threads` threads, and waits for them.
pub fn make_steps(threads: usize, count: u64) {
    let steppers: Vec<_> = (0..threads).map(|_| spawn("stepper", move || (0..count).for_each(step))).collect();
    steppers.into_iter().for_each(|stepper| stepper.join().expect("the thread ends"));
}

/// The sum of the losses with this cause, or with any.
pub fn lost(trace: &Trace, wanted: Option<LossCause>) -> u64 {
    let count = |kind| match kind {
        Kind::Lost { count, cause } if wanted.is_none_or(|wanted| wanted == cause) => count,
        _ => 0,
    };
    trace.records.iter().map(|record| count(record.kind)).sum()
}

/// The lines of the threads with this name.
pub fn lines_of(trace: &Trace, name: &str) -> Vec<String> {
    let records = trace.records.iter().filter(|record| trace.catalog.thread(record.thread).name == name);
    records.filter(|record| !matches!(record.kind, Kind::Cpu { .. })).map(|record| trace.describe(record)).collect()
}

/// The process's resident memory but for its code, in KiB.
#[cfg(target_os = "linux")]
pub fn resident_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let size =
        |name| status.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    size("RssAnon:").unwrap() + size("RssShmem:").unwrap()
}
