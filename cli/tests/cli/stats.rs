use std::process::Command;

use aftertrace::trace::{Kind, LossCause, Outcome, Site, SiteKind, Start};
use serde_json::{Value, json};

use crate::fixtures::{Task, US, call, crash, function, hostile, rehash, requests};
use crate::run::{Folder, column};
use crate::traces::Trace;

fn figures(trace: &Trace, name: &str, keys: &[&str]) -> Value {
    let report = Folder::with(trace).json("stats t.aftertrace");
    let row = report["rows"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    keys.iter().map(|&key| row[key].clone()).collect()
}

#[test]
fn tables() {
    insta::assert_snapshot!("flat", Folder::with(&crash()).fitted("stats t.aftertrace"));
    insta::assert_snapshot!("tree", Folder::with(&requests()).fitted("stats t.aftertrace --tree"));
    insta::assert_snapshot!("threads", Folder::with(&rehash()).fitted("stats t.aftertrace --by-thread --sort self"));
    insta::assert_snapshot!("csv", Folder::with(&requests()).text("stats t.aftertrace --csv --top 2"));
}

#[test]
fn against_shows_what_moved() {
    let folder = Folder::with(&rehash());
    folder.text("convert t.aftertrace -o old.aftertrace --until 2ms");
    let arguments = "stats t.aftertrace --against old.aftertrace";
    insta::assert_snapshot!(folder.fitted(arguments));
    let first = &folder.json(arguments)["rows"][0];
    assert_eq!(
        [&first["name"], &first["before"]["count"], &first["after"]["count"]],
        [&json!("store::lock"), &json!(100), &json!(200)]
    );
}

#[test]
fn recursion_counts_once_even_under_a_call_that_is_cut_off() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), function(&mut trace, "f", &[]));
    trace.push(0, thread, Kind::Enter { site, start: Start::Restored }, &[]);
    trace.enter(1000, thread, site, &[]);
    call(&mut trace, thread, site, 1010, 1040);
    trace.exit(1100, thread, site);
    trace.exit(1200, thread, site);
    trace.enter(1300, thread, site, &[]);
    trace.push(9000, thread, Kind::Exit { site, outcome: Outcome::Unknown, above: 0 }, &[]);
    let keys = ["count", "total_ns", "self_ns", "max_ns", "cut_off"];
    assert_eq!(figures(&trace, "f", &keys), json!([2, 100, 100, 100, 2]));
}

#[test]
fn recursion_of_spans_counts_once() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), trace.site(SiteKind::Async, "walk", &[]));
    let (outer, inner) = (Task::new(thread, site, 1), Task::new(thread, site, 2));
    outer.begin(&mut trace, 0, None, &[]);
    inner.begin(&mut trace, 10, Some(outer), &[]);
    inner.end(&mut trace, 50);
    outer.end(&mut trace, 100);
    assert_eq!(figures(&trace, "walk", &["count", "total_ns"]), json!([2, 100]));
}

#[test]
fn a_gap_is_nobodys_self_time_and_untimed_calls_have_only_counts() {
    let mut trace = Trace::new();
    let mut untimed = Site::new(SiteKind::Function, "hot");
    untimed.untimed = true;
    let (thread, site, hot) = (trace.thread(""), function(&mut trace, "f", &[]), trace.catalog.add_site(untimed));
    trace.enter(0, thread, site, &[]);
    call(&mut trace, thread, hot, 0, 0);
    call(&mut trace, thread, site, 10, 20);
    trace.push(900, thread, Kind::Lost { count: 5, cause: LossCause::NoRoom }, &[]);
    trace.exit(1000, thread, site);
    assert_eq!(figures(&trace, "hot", &["count", "total_ns", "p50_ns"]), json!([1, null, null]));
    assert_eq!(figures(&trace, "f", &["total_ns", "self_ns"]), json!([1000, 20]));
}

#[test]
fn a_call_is_still_untimed_among_a_thousand_sites() {
    let mut trace = Trace::new();
    let thread = trace.thread("");
    for number in 0..1000 {
        let site = function(&mut trace, &format!("f{number}"), &[]);
        call(&mut trace, thread, site, 0, 0);
    }
    let mut untimed = Site::new(SiteKind::Function, "hot");
    untimed.untimed = true;
    let hot = trace.catalog.add_site(untimed);
    call(&mut trace, thread, hot, 0, 0);
    assert_eq!(figures(&trace, "hot", &["count", "total_ns"]), json!([1, null]));
    assert_eq!(figures(&trace, "f999", &["count", "total_ns"]), json!([1, 0]));
}

#[test]
fn spans_have_busy_and_waiting_time_and_calls_have_errors() {
    assert_eq!(figures(&requests(), "db::query", &["busy_ns", "waiting_ns"]), json!([200 * US, 48_900 * US]));
    assert_eq!(figures(&crash(), "shop::Cart::add", &["count", "errors", "self_ns"]), json!([1, 1, 60 * US]));
}

#[test]
fn paths_too_deep_for_rows_lose_no_time() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), function(&mut trace, "f", &[]));
    (0..500).for_each(|time| trace.enter(time, thread, site, &[]));
    (500..1000).for_each(|time| trace.exit(time, thread, site));
    let rows = &Folder::with(&trace).json("stats t.aftertrace --tree")["rows"];
    assert_eq!(column(rows, "self_ns").as_array().unwrap().iter().flat_map(Value::as_u64).sum::<u64>(), 999);
    assert_eq!((&rows[200]["count"], &rows[200]["total_ns"]), (&json!(300), &json!(599)));
}

/// 20,000 calls of `leaf` inside 20,000 of `outer`, with durations that span four powers of ten.
fn spread() -> (Trace, Vec<u64>) {
    let mut trace = Trace::new();
    let threads = [trace.thread("a"), trace.thread("b")];
    let [outer, leaf] = ["outer", "leaf"].map(|name| function(&mut trace, name, &[]));
    let durations: Vec<_> = (0..20_000u64).map(|n| 1000 + (n * 7919 % 20_000).pow(2) / 40).collect();
    let mut now = 0;
    for (&duration, &thread) in durations.iter().zip(threads.iter().cycle()) {
        trace.enter(now, thread, outer, &[]);
        call(&mut trace, thread, leaf, now + 100, now + 100 + duration);
        now += duration + 300;
        trace.exit(now, thread, outer);
    }
    (trace, durations)
}

#[test]
fn percentiles_are_within_half_a_percent() {
    let (trace, mut durations) = spread();
    durations.sort_unstable();
    let found = figures(&trace, "leaf", &["p50_ns", "p99_ns", "p999_ns", "max_ns"]);
    for (index, rank) in [10_000, 19_800, 19_980, 19_999].into_iter().enumerate() {
        assert!(found[index].as_u64().unwrap().abs_diff(durations[rank]) <= durations[rank] / 200, "{found}");
    }
}

#[test]
fn csv_text_is_never_a_formula() {
    let csv = Folder::with(&hostile()).text("stats t.aftertrace --csv");
    assert!(csv.contains("\n\"'=cmd|") && !csv.contains("\"=") && csv.contains("\"quote\"\"d\""), "{csv}");
}

#[test]
#[ignore = "needs llvm-xray-19"]
fn agrees_with_llvm_xray_account() {
    let folder = Folder::new();
    folder.save("t.xray", &spread().0);
    let mut account = Command::new("llvm-xray-19");
    account.args(["account", "--format=csv", "--instr_map=t.xray.names", "t.xray"]).current_dir(folder.path(""));
    let theirs = String::from_utf8(account.output().expect("llvm-xray-19 runs").stdout).unwrap();
    let mut lines = theirs.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let (titles, ours) = (lines.next().unwrap(), folder.json("stats t.xray"));
    let lines: Vec<_> = lines.collect();
    assert_eq!(lines.len(), 2, "{theirs}");
    for line in lines {
        let cell = |title| line[titles.iter().position(|&it| it == title).expect(title)].trim_matches('"');
        let row = ours["rows"].as_array().unwrap().iter().find(|row| row["name"] == cell("function")).unwrap();
        assert_eq!(row["count"].to_string(), cell("count"));
        // It prints seconds to seven digits.
        let pairs = [
            ("total_ns", "sum", 1e-6),
            ("max_ns", "max", 1e-6),
            ("p50_ns", "median", 0.01),
            ("p99_ns", "99%ile", 0.01),
        ];
        for (key, title, tolerance) in pairs {
            let ratio = row[key].as_f64().unwrap() / 1e9 / cell(title).parse::<f64>().unwrap();
            assert!((ratio - 1.0).abs() <= tolerance, "{key}: {row} against {line:?}");
        }
    }
}
