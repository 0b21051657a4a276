//! Reports on a real recording whose ring has wrapped, so that its early records are only in the long history.

use std::process::Command;
use std::time::Duration;

use aftertrace::trace::{Datum, Kind, LossCause, Outcome, SiteKind, Start};
use serde_json::{Value, json};

use crate::fixtures::{MS, Task, call, function};
use crate::run::{Folder, column};
use crate::traces::Trace;

const ERRORS: u64 = 100;
const SLOW_ID: u64 = 47;

#[aftertrace::traced]
fn migrate() {
    std::thread::sleep(Duration::from_millis(20));
}

#[aftertrace::traced(args(id))]
fn request(id: u64) {
    if id == SLOW_ID {
        migrate();
    }
    if id % 10 == 5 && id < 10 * ERRORS {
        tracing::error!(n = id / 10, "declined");
    }
}

#[test]
#[ignore = "a subject of other tests"]
fn subject() {
    if std::env::var_os("IS_SUBJECT").is_some() {
        aftertrace::init();
        tracing::subscriber::set_global_default(aftertrace::subscriber()).unwrap();
        (0..200_000).for_each(request);
        std::fs::rename(aftertrace::dump("history").unwrap().unwrap(), "t.aftertrace").unwrap();
    }
}

fn recorded() -> Folder {
    let (folder, mut subject) = (Folder::new(), Command::new(std::env::current_exe().unwrap()));
    subject.args(["--ignored", "--exact", "history::subject"]).current_dir(folder.path(""));
    subject.envs([("AFTERTRACE_DIR", folder.path("dumps")), ("AFTERTRACE_LIVE_DIR", folder.path("live"))]);
    let output = subject.envs([("IS_SUBJECT", "1"), ("AFTERTRACE_MEMORY", "4MiB")]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    folder
}

fn lines_with<'a>(text: &'a str, part: &str) -> Vec<&'a str> {
    text.lines().filter(|line| line.contains(part)).collect()
}

#[test]
fn log_and_show_give_all_gaps_one_line() {
    let folder = recorded();
    let lines = folder.json_lines("show t.aftertrace");
    let gaps = lines.iter().filter(|line| line["kind"] == "lost").count();
    let sum = format!("lost {} records (overwritten) in {gaps} gaps", lines[0]["lost"]);
    for report in ["log t.aftertrace --level error", "show t.aftertrace", "show t.aftertrace --grep declined"] {
        let text = folder.text(report).replace(',', "");
        assert_eq!(lines_with(&text, "declined").len() as u64, ERRORS, "{report}");
        let [loss] = lines_with(&text, "(overwritten)")[..] else { panic!("{report}: {text:.4000}") };
        assert!(loss.contains(&sum), "{report}: {loss}");
    }
}

#[test]
fn stats_and_flame_say_what_the_ring_alone_says() {
    let folder = recorded();
    let from = folder.json("stats t.aftertrace")["trace"]["complete_from_ns"].take();
    for (report, key) in
        [("stats", "rows"), ("stats --tree", "rows"), ("stats --by-thread", "rows"), ("flame", "stacks")]
    {
        let [whole, ring] = ["".to_owned(), format!(" --since {from}ns")]
            .map(|cut| folder.json(&format!("{report} t.aftertrace{cut}"))[key].take());
        assert_eq!(whole, ring, "{report}");
        assert_eq!(whole.as_array().unwrap().len(), 1, "{report}");
    }
    let text = folder.words("stats t.aftertrace");
    assert!(text.contains("before, only some records remain") && !text.contains("Not shown"), "{text}");
    assert!(text.contains("only the long history has") && text.contains("`aftertrace slow`"), "{text}");
    assert!(folder.words("stats t.aftertrace --name migrate").contains("Not counted: 1 slow call that only"));
}

#[test]
fn slow_compares_a_kept_call_with_one_from_the_ring() {
    let report = recorded().json(&format!("slow t.aftertrace --where id={SLOW_ID}"));
    let (call, typical) = (&report["calls"][0], &report["typical"]);
    assert_eq!((&call["fields"], &call["cause"]), (&json!({"id": SLOW_ID}), &json!("child")), "{report}");
    assert!(call["duration_ns"].as_u64() >= Some(20 * MS), "{report}");
    assert!(typical["time_ns"].as_u64() >= report["trace"]["complete_from_ns"].as_u64(), "{report}");
}

/// A request whose query took 3 s, as the history gives it. Another thread has only gaps, the last of them at 9 s.
fn kept_request() -> Trace {
    let mut trace = Trace::new();
    let t = &mut trace;
    let (worker, other) = (t.thread("worker"), t.thread("other"));
    let request = Task::new(worker, t.site(SiteKind::Span, "request", &["id"]), 1);
    let query = Task::new(worker, t.site(SiteKind::Async, "query", &[]), 2);
    let (lost, start) = (Kind::Lost { count: 9, cause: LossCause::Overwritten }, Start::Kept);
    let (Task { site, span, .. }, end) = (request, 3000 * MS);
    t.push(0, worker, lost, &[]);
    t.push(0, worker, Kind::Begin { site, span, parent: None, start }, &[Datum::Uint(7)]);
    t.push(MS, worker, Kind::Begin { site: query.site, span: query.span, parent: Some(span), start }, &[]);
    t.push(end, worker, Kind::Resume { site, span, start }, &[]);
    query.end(t, end + MS);
    t.push(end + MS, worker, Kind::Suspend { site, span, outcome: Outcome::Unknown, above: 0 }, &[]);
    request.end(t, end + 2 * MS);
    t.push(9000 * MS, other, lost, &[]);
    let tick = function(t, "tick", &[]);
    call(t, other, tick, 9001 * MS, 9002 * MS);
    trace
}

#[test]
fn a_lookup_shows_only_its_own_time_and_threads() {
    let folder = Folder::with(&kept_request());
    let text = folder.words("show t.aftertrace --where id=7");
    assert!(text.contains("(0.000000s to 3.002000s), cut; lost: 18") && !text.contains("(other)"), "{text}");
    assert!(text.contains(">1.00ms } request#1 [ended later]"), "{text}");
}

#[test]
fn slow_names_the_kept_span_inside_a_kept_request() {
    let folder = Folder::with(&kept_request());
    assert_eq!(folder.json("slow t.aftertrace --name request")["calls"][0]["cause"], "child");
    let text = folder.words("slow t.aftertrace --name request");
    assert!(text.contains("went to query, which may have been running or waiting"), "{text}");
}

#[test]
fn show_keeps_gaps_apart_that_are_far_apart() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "tick", &["n"]));
    for n in 0..100 {
        if [1, 2, 80].contains(&n) {
            trace.push(n * MS, thread, Kind::Lost { count: n, cause: LossCause::Overwritten }, &[]);
        }
        trace.push(n * MS, thread, Kind::Event { site, parent: None }, &[Datum::Uint(n)]);
    }
    let text = Folder::with(&trace).words("show t.aftertrace");
    assert!(
        text.contains("(n=0) 0.001000 lost 3 records (overwritten) in 2 gaps, the last at 0.002000 0.001"),
        "{text}"
    );
    assert!(text.contains("(n=79) 0.080000 lost 80 records (overwritten) 0.080000"), "{text}");
}

#[test]
fn why_calls_only_a_silenced_thread_stale() {
    let mut trace = Trace::new();
    let (serve, error) = (function(&mut trace, "serve", &[]), trace.site(SiteKind::Event, "failed", &[]));
    let threads = ["silenced", "recovered", "wrapped"].map(|name| trace.thread(name));
    threads.iter().for_each(|&thread| trace.enter(0, thread, serve, &[]));
    for (thread, cause) in threads.into_iter().zip([LossCause::NoRoom, LossCause::NoRoom, LossCause::Overwritten]) {
        trace.push(MS, thread, Kind::Lost { count: 9, cause }, &[]);
    }
    trace.push(2 * MS, threads[1], Kind::Event { site: error, parent: None }, &[]);
    let folder = Folder::with(&trace);
    assert_eq!(column(&folder.json("why t.aftertrace")["threads"], "stale"), json!([true, Value::Null, Value::Null]));
    let text = folder.words("why t.aftertrace");
    assert!(text.contains("tid 1001, innermost first Stale:") && text.matches("Stale:").count() == 1, "{text}");
}
