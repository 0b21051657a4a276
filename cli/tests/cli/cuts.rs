use std::collections::{HashMap, HashSet};

use aftertrace::trace::{Kind, Outcome, SiteKind};
use serde_json::Value;

use crate::fixtures::{Task, call, crash, function, rehash, requests};
use crate::run::Folder;
use crate::traces::Trace;

fn records(folder: &Folder, cuts: &str) -> Vec<Value> {
    folder.json_lines(&format!("show t.aftertrace {cuts}")).split_off(1)
}

fn outline(trace: &Trace, cuts: &str) -> Vec<String> {
    let line = |record: &Value| {
        let words = ["kind", "name", "start"].into_iter().filter_map(|key| record[key].as_str());
        words.collect::<Vec<_>>().join(" ")
    };
    records(&Folder::with(trace), cuts).iter().map(line).collect()
}

#[test]
fn last_restores_what_was_open() {
    let restored = ["enter store::idle restored", "enter store::get restored"];
    assert_eq!(outline(&rehash(), "--last 1us"), [restored[0], restored[1], "exit store::get"]);
}

#[test]
fn a_window_without_records_still_has_the_open_calls() {
    let open = ["idle", "put", "Table::rehash", "get", "lock"].map(|name| format!("enter store::{name} restored"));
    assert_eq!(outline(&rehash(), "--since 10ms --until 11ms"), open);
}

#[test]
fn a_name_keeps_what_happens_inside() {
    let add = ["enter shop::Cart::add", "enter shop::price", "exit shop::price", "event cache miss"];
    let expected = [&["lost"], &add[..], &["exit shop::Cart::add", "enter shop::Cart::add"]].concat();
    for name in ["add", "Cart", "shop::*::a*"] {
        assert_eq!(outline(&crash(), &format!("--name {name}")), expected, "{name}");
    }
}

#[test]
fn min_duration_keeps_long_and_unfinished_calls() {
    let names = ["idle", "put", "Table::rehash", "get", "lock"];
    let exits = [2, 1, 4, 3].map(|index| format!("exit store::{}", names[index]));
    let expected = [&names.map(|name| format!("enter store::{name}"))[..], &exits].concat();
    assert_eq!(outline(&rehash(), "--min-duration 1ms"), expected);
}

#[test]
fn min_duration_looks_ahead_across_batches() {
    let mut trace = Trace::new();
    let (thread, long, short) =
        (trace.thread(""), function(&mut trace, "long", &[]), function(&mut trace, "short", &[]));
    for (since, end) in [(0, 9_999), (10_000, 20_000)] {
        trace.enter(since, thread, long, &[]);
        (since..end).step_by(2).for_each(|time| call(&mut trace, thread, short, time, time + 1));
        trace.exit(end, thread, long);
    }
    let times: Vec<_> =
        records(&Folder::with(&trace), "--min-duration 10us").iter().map(|it| it["time_ns"].clone()).collect();
    assert_eq!(times, [10_000, 20_000]);
}

#[test]
fn a_span_from_another_thread_brings_its_values() {
    let folder = Folder::with(&requests());
    for thread in ["2", "1002", "worker-2", "*-2"] {
        let records = records(&folder, &format!("--thread {thread}"));
        assert!(records.iter().all(|record| record["thread"] == 2));
        assert_eq!((records[0]["start"].as_str(), records[0]["fields"]["id"].as_u64()), (Some("unknown"), Some(1)));
    }
}

#[test]
fn min_duration_hides_short_polls_but_totals_count_them() {
    let shown =
        ["begin web::handle", "resume web::handle", "enter web::parse", "exit web::parse", "suspend web::handle"];
    let waited = ["begin web::handle", "begin db::query", "end db::query", "end web::handle"];
    assert_eq!(outline(&requests(), "--min-duration 10ms"), [&waited[..], &shown, &["end web::handle"]].concat());
    let rows = Folder::with(&requests()).json("stats t.aftertrace --min-duration 10ms")["rows"].take();
    assert!(rows[0]["name"] == "web::handle" && rows[0]["busy_ns"] == 65_000 + 20_015_000, "{rows}");
    // The events of a long span stay, although the polls that they were in do not.
    let mut trace = Trace::new();
    let task = Task::new(trace.thread(""), trace.site(SiteKind::Async, "task", &[]), 1);
    let event = Kind::Event { site: trace.site(SiteKind::Event, "tick", &[]), parent: Some(task.span) };
    task.resume(&mut trace, 0);
    trace.push(1, task.thread, event, &[]);
    task.suspend(&mut trace, 2);
    task.resume(&mut trace, 5_000);
    assert_eq!(outline(&trace, "--min-duration 1us"), ["begin task unknown", "event tick", "resume task"]);
}

/// Spans that move between threads, and frames that end out of order.
fn tangle(mut seed: u64) -> Trace {
    let mut trace = Trace::new();
    let threads = [trace.thread("a"), trace.thread("b")];
    let sites = ["f", "g"].map(|name| function(&mut trace, name, &[]));
    let task = trace.site(SiteKind::Async, "task", &[]);
    for step in 0..600 {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let bits = |from: u32| (seed >> from) as usize;
        let (time, thread, site) = (step * 10, threads[bits(40) % 2], sites[bits(44) % 2]);
        let task = Task::new(thread, task, 1 + step / 40 + bits(48) as u64 % 2);
        match bits(56) % 8 {
            0..=2 => trace.enter(time, thread, site, &[]),
            3..=5 => trace.push(time, thread, Kind::Exit { site, outcome: Outcome::Returned, above: 0 }, &[]),
            6 => task.resume(&mut trace, time),
            _ => task.suspend(&mut trace, time),
        }
    }
    trace
}

#[test]
fn every_cut_keeps_a_readers_promises() {
    let cuts = [
        "--since 2us --until 5us",
        "--thread a --last 3us",
        "--name g",
        "--span 3 --span 9",
        "--min-duration 90ns --thread b",
    ];
    for folder in (1..4).map(|seed| Folder::with(&tangle(seed))) {
        for cut in cuts {
            let records = records(&folder, cut);
            assert!(records.len() > 20 && records.is_sorted_by_key(|record| record["time_ns"].as_u64()), "{cut}");
            let (mut stacks, mut begun) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
            for record in &records {
                let (stack, frame) =
                    (stacks.entry(record["thread"].as_u64()).or_default(), (&record["name"], &record["id"]));
                match record["kind"].as_str().unwrap() {
                    "begin" => assert!(begun.insert(record["id"].as_u64())),
                    "enter" | "resume" => stack.push(frame),
                    _ => {
                        let above = record["above"].as_u64().unwrap_or(0) as usize;
                        assert_eq!(stack.remove(stack.len() - 1 - above), frame, "{cut}");
                    }
                }
                assert!(record["id"].is_null() || begun.contains(&record["id"].as_u64()), "{cut}");
            }
        }
    }
}
