//! Random cuts, and the properties that their reports must have.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::Value;

use crate::model::{Lookup, time};
use crate::program::{KEYS, THREADS};
use crate::run::{LOSSLESS, Run, WRAPPED, content, is_on_stack};
use crate::subjects::{Named, named};

pub const TESTS: &[Named] = named![a_cut_of_a_wrapped_recording_equals_the_lossless_one_or_names_what_is_missing];

const SEEDS: u64 = 2;
const CUTS_OF_A_SEED: usize = 12;

#[derive(Debug)]
struct Cut {
    lookups: Vec<Lookup>,
    thread: Option<&'static str>,
    min_duration: Option<u64>,
    /// Times in the dump.
    since: Option<u64>,
    until: Option<u64>,
}

impl Cut {
    fn random(rng: &mut Rng, run: &Run) -> Cut {
        let mut maybe_time = |one_in| rng.choice(run.lossless_times.keys().copied()).filter(|_| rng.u32(..one_in) == 0);
        let (mut since, mut until) = (maybe_time(3), maybe_time(3));
        if until.is_some() && since > until {
            (since, until) = (until, since);
        }
        let spans: Vec<_> = run.wrapped.records.iter().filter_map(|record| record["id"].as_u64()).collect();
        let mut lookups = vec![
            Lookup::Where("key", rng.u64(..KEYS)),
            Lookup::Where("late", rng.u64(..KEYS)),
            Lookup::Where("return", rng.u64(..KEYS)),
            Lookup::Grep(rng.choice(["aside", "note"]).unwrap().to_owned()),
            Lookup::Span(rng.choice(spans).unwrap()),
            Lookup::Name(rng.choice(["call", "child", "root"]).unwrap()),
        ];
        rng.shuffle(&mut lookups);
        lookups.truncate([0, 1, 1, 2][rng.usize(..4)]);
        let thread = rng.choice(THREADS).filter(|_| rng.u32(..3) == 0);
        Cut { lookups, thread, min_duration: (rng.u32(..4) == 0).then(|| clear_duration(run)), since, until }
    }

    fn flags(&self, time_in_file: impl Fn(u64) -> u64) -> String {
        let lookups = self.lookups.iter().map(|lookup| match lookup {
            Lookup::Where(field, value) => format!(" --where {field}={value}"),
            Lookup::Grep(text) => format!(" --grep {text}"),
            Lookup::Span(id) => format!(" --span {id}"),
            Lookup::Name(name) => format!(" --name {name}"),
        });
        let others = [
            self.thread.map(|thread| format!(" --thread {thread}")),
            self.min_duration.map(|nanos| format!(" --min-duration {nanos}ns")),
            self.since.map(|time| format!(" --since {}ns", time_in_file(time))),
            self.until.map(|time| format!(" --until {}ns", time_in_file(time))),
        ];
        lookups.chain(others.into_iter().flatten()).collect()
    }

    fn judges_spans(&self) -> bool {
        !self.lookups.is_empty() || self.min_duration.is_some()
    }
}

/// A duration that is far from all real ones, so that the small differences between the files' times do not matter.
fn clear_duration(run: &Run) -> u64 {
    let mut all: Vec<_> = run.lossless.durations.values().chain(run.wrapped.durations.values()).copied().collect();
    all.sort_unstable();
    let longer = &all[all.len() * 80 / 100..all.len() * 97 / 100];
    let widest = longer.windows(2).max_by_key(|pair| pair[1] * 10_000 / pair[0]).unwrap();
    widest[0].midpoint(widest[1])
}

/// The `n` of each event and call whose own record is in a report.
fn numbers<'a>(records: impl IntoIterator<Item = &'a Value>, kinds: &[&str]) -> Vec<u64> {
    let wanted = |record: &&Value| kinds.iter().any(|kind| record["kind"] == *kind) && record["start"].is_null();
    records.into_iter().filter(wanted).map(|record| record["fields"]["n"].as_u64().unwrap()).collect()
}

/// The cut of the lossless stream keeps what the model says that it should.
fn check_meaning(run: &Run, cut: &Cut, header: &Value, kept: &[Value]) {
    let threads = header["threads"].as_array().unwrap();
    let thread = threads.iter().find(|it| it["name"].as_str() == cut.thread).map(|it| &it["thread"]);
    let [since, until] = [cut.since, cut.until].map(|time| time.map(|time| run.lossless_times[&time]));
    let expected = run.lossless.records.iter().enumerate().filter(|&(index, record)| {
        matches!(record["kind"].as_str(), Some("enter" | "event"))
            && (since.unwrap_or(0)..=until.unwrap_or(u64::MAX)).contains(&time(record))
            && thread.is_none_or(|thread| record["thread"] == *thread)
            && run.lossless.keeps(index, &cut.lookups, cut.min_duration.unwrap_or(0))
    });
    let kinds = ["enter", "event"];
    assert_eq!(numbers(kept, &kinds), numbers(expected.map(|(_, record)| record), &kinds));
}

/// What the header warns of: the spans that began before all threads were covered, and the records inside them.
struct Doubtful {
    spans: HashSet<u64>,
    times: HashSet<u64>,
}

impl Doubtful {
    fn of(run: &Run) -> Doubtful {
        let (from, records) = (run.lossless_time_from(run.complete_from[&None]), &run.lossless.records);
        let is_old_span = |&outer: &usize| records[outer]["kind"] == "begin" && time(&records[outer]) < from;
        let inside = || records.iter().zip(&run.lossless.inside).filter(|(_, inside)| inside.iter().any(is_old_span));
        let spans = inside().filter_map(|(record, _)| record["id"].as_u64()).collect();
        Doubtful { spans, times: inside().map(|(record, _)| time(record)).collect() }
    }
}

/// Checks one cut, and returns how many records were the same in both files.
fn check(run: &Run, doubtful: &Doubtful, cut: &Cut) -> usize {
    let flags = cut.flags(|time| time);
    let (whole, lossless) = run.listing(&format!("show {LOSSLESS} {}", cut.flags(|time| run.lossless_times[&time])));
    let (header, wrapped) = run.listing(&format!("show {WRAPPED} {flags}"));
    check_meaning(run, cut, &whole, &lossless);
    assert_eq!(numbers(&run.listing(&format!("log {WRAPPED} {flags}")).1, &["event"]), numbers(&wrapped, &["event"]));

    // The header gives the time from which the cut is complete, and counts a loss if the cut starts before that.
    let from = run.complete_from[&cut.thread.filter(|_| !cut.judges_spans())];
    assert!(from == 0 || header["complete_from_ns"] == from, "{header}");
    let is_short = cut.since.unwrap_or(0) < run.complete_from[&cut.thread];
    assert!(!is_short || header["losses"][0].is_object(), "{header}");

    // Loss never makes a lookup find something that does not match.
    if cut.min_duration.is_none() {
        let real: HashSet<_> = numbers(&lossless, &["enter", "event"]).into_iter().collect();
        assert!(numbers(&wrapped, &["enter", "event"]).iter().all(|n| real.contains(n)));
    }

    let lossless_from = run.lossless_time_from(from);
    let promised = |records: &[Value], lossless_time: &dyn Fn(u64) -> Option<u64>| -> Vec<Value> {
        let is_sure = |time: u64| time >= lossless_from && !(cut.judges_spans() && doubtful.times.contains(&time));
        let is_promised = |record: &&Value| match is_on_stack(record) {
            true => lossless_time(time(record)).is_some_and(is_sure),
            false => !doubtful.spans.contains(&record["id"].as_u64().unwrap()),
        };
        records.iter().filter(is_promised).map(content).collect()
    };
    let (expected, found) =
        (promised(&lossless, &Some), promised(&wrapped, &|time| run.lossless_times.get(&time).copied()));
    expected.iter().zip(&found).for_each(|(expected, found)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
    found.len()
}

fn a_cut_of_a_wrapped_recording_equals_the_lossless_one_or_names_what_is_missing() {
    let seeds = std::env::var("SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut compared = 0;
    for seed in 0..seeds {
        let (run, mut rng) = (Run::record(seed), Rng::with_seed(seed));
        let doubtful = Doubtful::of(&run);
        for _ in 0..CUTS_OF_A_SEED {
            let cut = Cut::random(&mut rng, &run);
            let same = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&run, &doubtful, &cut)));
            let same = same.unwrap_or_else(|_| panic!("seed {seed}: {cut:?}"));
            compared += if cut.judges_spans() { same } else { 0 };
        }
    }
    assert!(compared as u64 > 300 * seeds, "the lookups left only {compared} records to compare");
}
