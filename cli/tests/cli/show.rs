use aftertrace::trace::{Kind, Outcome};
use serde_json::json;

use crate::fixtures::{crash, function};
use crate::run::Folder;
use crate::traces::Trace;

#[test]
fn prints_a_tree_for_each_thread() {
    insta::assert_snapshot!(Folder::with(&crash()).text("show t.aftertrace"));
}

#[test]
fn json_has_every_kind_in_time_order() {
    let lines = Folder::with(&crash()).json_lines("show t.aftertrace");
    let first = |kind: &str| lines.iter().find(|line| line["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"));
    assert_eq!(
        (&lines[0]["kind"], &lines[0]["pid"], &lines[0]["lost"]),
        (&json!("trace"), &json!(4242), &json!(12_345))
    );
    assert!(lines[1..].is_sorted_by_key(|line| line["time_ns"].as_u64().unwrap()));
    let enter = json!({"kind": "enter", "thread": 1, "tid": 1001, "time_ns": 1_000_000, "name": "shop::serve",
        "fields": {"port": 8080}, "start": "restored"});
    assert_eq!(first("enter"), &enter);
    assert_eq!(first("begin").get("parent"), Some(&json!(null)));
    for (kind, key, value) in [
        ("exit", "outcome", json!("returned")),
        ("begin", "id", json!(1)),
        ("resume", "id", json!(1)),
        ("suspend", "id", json!(1)),
        ("end", "id", json!(2)),
        ("update", "fields", json!({"table": "users"})),
        ("follows", "follows", json!(1)),
        ("event", "fields", json!({"key": "tea"})),
        ("read", "size", json!(8)),
        ("write", "atomic", json!(true)),
        ("annotate", "count", json!(4)),
        ("release", "address", json!(4096)),
        ("lost", "count", json!(12_345)),
        ("cpu", "cpu", json!(1)),
    ] {
        assert_eq!(first(kind)[key], value, "{kind}");
    }
}

#[test]
fn a_restored_call_does_not_stretch_the_time_covered() {
    let header = &Folder::with(&crash()).json_lines("show t.aftertrace")[0];
    assert_eq!(header["to_ns"].as_u64().unwrap() - header["from_ns"].as_u64().unwrap(), 10_000_000);
}

#[test]
fn scopes_that_end_out_of_order_keep_their_own_durations() {
    let mut trace = Trace::new();
    let (thread, outer, inner) = (trace.thread(""), function(&mut trace, "a", &[]), function(&mut trace, "b", &[]));
    trace.enter(0, thread, outer, &[]);
    trace.enter(10, thread, inner, &[]);
    trace.push(30, thread, Kind::Exit { site: outer, outcome: Outcome::Returned, above: 1 }, &[]);
    trace.exit(100, thread, inner);
    let words = Folder::with(&trace).words("show t.aftertrace");
    assert!(words.ends_with("b { 0.000000 30ns } a 0.000000 90ns } b"), "{words}");
}
