//! `cache`, on patterns whose misses can be worked out on paper.

use aftertrace::trace::{Kind, Origin};
use serde_json::{Value, json};

use crate::run::{Folder, column};
use crate::traces::Trace;

/// 16 sets of 4 ways, then 64 sets of 8.
const LEVELS: &str = "--level 4KiB,4,64 --level 32KiB,8";

/// The accesses and misses of each level, for reads of 8 bytes at these addresses.
fn simulate(levels: &str, addresses: impl IntoIterator<Item = u64>) -> [Value; 2] {
    let mut trace = Trace::new();
    let main = trace.thread("main");
    addresses.into_iter().for_each(|address| trace.load(main, address, 8));
    let report = Folder::with(&trace).json(&format!("cache t.aftertrace {levels}"));
    ["accesses", "misses"].map(|key| column(&report["levels"], key))
}

fn passes(count: usize, steps: u64, stride: u64) -> impl Iterator<Item = u64> {
    std::iter::repeat_n(0..steps, count).flatten().map(move |step| step * stride)
}

#[test]
fn a_sequential_walk_misses_once_a_line_in_each_level_that_it_overflows() {
    assert_eq!(simulate(LEVELS, passes(3, 512, 8)), [json!([1536, 64]), json!([64, 64])]);
    assert_eq!(simulate(LEVELS, passes(3, 2048, 8)), [json!([6144, 768]), json!([768, 256])]);
}

#[test]
fn a_stride_of_two_lines_uses_half_of_the_sets() {
    assert_eq!(simulate(LEVELS, passes(5, 32, 128))[1], json!([32, 32]));
    assert_eq!(simulate(LEVELS, passes(5, 40, 128))[1], json!([200, 40]));
}

#[test]
fn one_line_more_than_a_set_has_ways_always_misses() {
    assert_eq!(simulate(LEVELS, passes(100, 4, 1024))[1], json!([4, 4]));
    assert_eq!(simulate(LEVELS, passes(100, 5, 1024))[1], json!([500, 5]));
    assert_eq!(simulate(LEVELS, passes(100, 9, 4096))[1], json!([900, 900]));
    assert_eq!(simulate("--level 384,2", passes(10, 3, 192))[1], json!([30]), "three sets");
}

#[test]
fn the_least_recently_used_line_goes_rather_than_the_oldest() {
    assert_eq!(simulate("--level 128,2", [0, 64, 0, 128, 0, 64])[1], json!([4]));
}

#[test]
fn an_access_counts_once_for_each_line() {
    assert_eq!(simulate("--level 4KiB,4,64 --level 32KiB,8,128", [60]), [json!([2, 2]), json!([2, 1])]);
}

/// 256 particles of 64 bytes, annotated on one thread and used on another.
fn particles() -> Trace {
    let mut trace = Trace::new();
    let (main, worker) = (trace.thread("main"), trace.thread("worker"));
    let particle =
        trace.layout("sim::Particle<sim::units::Metre>", 64, &[("at.x", 0, 8), ("at.y", 8, 8), ("mass", 48, 8)]);
    trace.annotate(main, particle, 0x10000, 256);
    let each = || (0..256).map(|index| 0x10000 + 64 * index);
    trace.within(worker, "sim::step", |trace| {
        for address in each() {
            trace.load(worker, address, 8);
            trace.store(worker, address + 8, 8);
        }
        trace.within(worker, "sim::weigh", |trace| each().for_each(|address| trace.load(worker, address + 48, 8)));
        trace.load(worker, 0x10000 + 56, 1);
    });
    trace.next(main, Kind::Release { address: 0x10000, origin: Origin::Annotation });
    trace.load(main, 0x10000, 8);
    trace
}

#[test]
fn names_fields_and_functions() {
    insta::assert_snapshot!(Folder::with(&particles()).fitted(&format!("cache t.aftertrace {LEVELS}")));
}

#[test]
fn a_cacheray_trace_gives_the_same_fields() {
    let folder = Folder::with(&particles());
    folder.save("t.cacheray", &particles());
    let [native, foreign] = ["aftertrace", "cacheray"].map(|ending| folder.json(&format!("cache t.{ending} {LEVELS}")));
    assert_eq!(foreign["fields"], native["fields"]);
    assert_eq!(foreign["fields"][0], json!({"name": "Particle<Metre>.at.x", "accesses": 256, "misses": [256, 256]}));
}

#[test]
fn a_cut_keeps_the_annotations_made_outside_it() {
    let report = Folder::with(&particles()).json(&format!("cache t.aftertrace {LEVELS} --name weigh"));
    assert_eq!(report["fields"], json!([{"name": "Particle<Metre>.mass", "accesses": 256, "misses": [256, 256]}]));
}

#[test]
fn impossible_caches_are_refused() {
    let folder = Folder::with(&particles());
    let cases = [
        ("32KiB", "SIZE,WAYS"),
        ("32KiB,0", "ways"),
        ("32KiB,8,48", "power of two"),
        ("1000,8", "whole number of sets"),
        ("64GiB,8", "at most"),
        ("4KiB,4,128 --level 8KiB,4,64", "shorter line"),
    ];
    for (level, problem) in cases {
        let (status, message) = folder.failure(&format!("cache t.aftertrace --level {level}"));
        assert!(status == 2 && message.contains(problem), "{level}: {message}");
    }
}
