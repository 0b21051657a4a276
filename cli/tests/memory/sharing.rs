//! `sharing`.

use aftertrace::trace::ThreadId;
use serde_json::{Value, json};

use crate::run::{Folder, column};
use crate::traces::Trace;

const HITS: u64 = 0x1000;
const MISSES: u64 = 0x1008;
const FAR: u64 = 0x1040;

/// A trace in which the main thread fills a `Counters`, and then two others do `round` this many times.
fn rounds(count: usize, round: impl Fn(&mut Trace, [ThreadId; 2])) -> Folder {
    let mut trace = Trace::new();
    let (main, threads) = (trace.thread("main"), [trace.thread("left"), trace.thread("right")]);
    let counters = trace.layout("shop::Counters", 128, &[("hits", 0, 8), ("misses", 8, 8), ("far", 64, 8)]);
    trace.store(main, HITS, 128);
    trace.annotate(main, counters, HITS, 1);
    (0..count).for_each(|_| round(&mut trace, threads));
    Folder::with(&trace)
}

fn writing(count: usize, addresses: [u64; 2]) -> Folder {
    rounds(count, |trace, threads| {
        for (thread, address) in threads.into_iter().zip(addresses) {
            trace.within(thread, "shop::count", |trace| trace.store(thread, address, 8));
        }
    })
}

/// Each line's verdict, and its false and true transfers.
fn verdicts(folder: &Folder, options: &str) -> Value {
    let report = folder.json(&format!("sharing t.aftertrace --line {options}"));
    let lines = report["lines"].as_array().unwrap().iter();
    lines.map(|line| json!([line["sharing"], line["false_transfers"], line["true_transfers"]])).collect()
}

#[test]
fn neighbouring_fields_are_false_sharing() {
    let folder = writing(100, [HITS, MISSES]);
    insta::assert_snapshot!(folder.fitted("sharing t.aftertrace --line 64"));
    assert_eq!(verdicts(&folder, "64"), json!([["false", 199, 1]]));
    assert_eq!(folder.failure("sharing t.aftertrace --fail"), (1, "error: false sharing on 1 cache line\n".into()));
}

#[test]
fn padding_ends_it_unless_lines_are_longer() {
    let folder = writing(2_000, [HITS, FAR]);
    assert!(
        folder.text("sharing t.aftertrace --line 64 --fail").ends_with("No cache line of 64 bytes is contended.\n")
    );
    assert_eq!(verdicts(&folder, "128"), json!([["false", 3999, 1]]));
}

#[test]
fn one_field_is_true_sharing_and_does_not_fail() {
    assert_eq!(verdicts(&writing(100, [HITS, HITS]), "64 --fail"), json!([["true", 0, 200]]));
}

#[test]
fn a_reader_beside_a_writer_suffers_but_two_readers_do_not() {
    let beside = rounds(100, |trace, [left, right]| {
        trace.load(left, HITS, 8);
        trace.store(left, HITS, 8);
        trace.load(right, MISSES, 8);
    });
    assert_eq!(verdicts(&beside, "64"), json!([["false", 199, 1]]));
    let readers = rounds(2_000, |trace, threads| threads.into_iter().for_each(|thread| trace.load(thread, HITS, 8)));
    assert_eq!(verdicts(&readers, "64"), json!([]));
}

#[test]
fn a_line_that_brings_needed_data_is_true_sharing_whatever_is_touched_first() {
    let folder = rounds(100, |trace, threads| {
        for (thread, own) in threads.into_iter().zip([HITS + 16, HITS + 24]) {
            [own, HITS].into_iter().for_each(|address| trace.store(thread, address, 8));
        }
    });
    assert_eq!(verdicts(&folder, "64"), json!([["true", 0, 200]]));
}

#[test]
fn annotated_fields_count_even_if_the_threads_took_turns() {
    let in_turn = |addresses: [u64; 2]| {
        rounds(1, |trace, threads| {
            (0..2_000).for_each(|step| trace.store(threads[step / 1_000], addresses[step / 1_000], 8));
        })
    };
    assert_eq!(verdicts(&in_turn([HITS, MISSES]), "64"), json!([["false", 1, 1]]));
    assert_eq!(verdicts(&in_turn([HITS, MISSES]), "64 --min-transfers 3"), json!([]));
    assert_eq!(verdicts(&in_turn([HITS, HITS]), "64"), json!([["true", 0, 2]]));
    assert_eq!(verdicts(&in_turn([0x9000, 0x9008]), "64"), json!([]));
}

#[test]
fn a_cacheray_trace_names_the_fields_too() {
    let folder = writing(100, [HITS, MISSES]);
    folder.text("convert t.aftertrace -o t.cacheray");
    let uses = &folder.json("sharing t.cacheray --line 64")["lines"][0]["uses"];
    assert_eq!(column(uses, "field"), json!(["Counters.hits", "Counters.misses", "(not annotated)"]));
    assert_eq!(column(uses, "thread"), json!([2, 3, 1]));
}
