use aftertrace::trace::{Cause, Nanos, SiteKind};
use serde_json::json;

use crate::fixtures::{MS, Task, US, call, crash, function, rehash, requests};
use crate::run::{Folder, column};
use crate::traces::Trace;

#[test]
fn names_a_rehash_under_a_lock_with_no_help() {
    let folder = Folder::with(&rehash());
    insta::assert_snapshot!(folder.fitted("slow t.aftertrace --top 1"));
    let call = &folder.json("slow t.aftertrace --name get")["calls"][0];
    assert_eq!((&call["cause"], &call["parts"][0]["name"]), (&json!("blocked"), &json!("store::lock")));
    assert_eq!(call["blocker"]["name"], "store::Table::rehash");
}

#[test]
fn the_holder_of_the_lock_does_not_blame_those_who_waited() {
    let call = &Folder::with(&rehash()).json("slow t.aftertrace --name put")["calls"][0];
    assert_eq!((&call["cause"], &call["parts"][0]["name"]), (&json!("child"), &json!("store::Table::rehash")));
}

#[test]
fn tells_a_request_that_waited_from_one_that_computed() {
    let folder = Folder::with(&requests());
    insta::assert_snapshot!(folder.fitted("slow t.aftertrace --name handle --top 2"));
    let calls = &folder.json("slow t.aftertrace --name handle")["calls"];
    assert_eq!(column(calls, "cause"), json!(["wait", "child", "none"]));
    for call in calls.as_array().unwrap() {
        let parts = call["parts"].as_array().unwrap().iter().flat_map(|part| part["self_ns"].as_u64());
        assert_eq!(call["duration_ns"], parts.sum::<u64>());
    }
}

#[test]
fn takes_the_call_that_triggered_the_dump_though_another_was_slower() {
    let mut trace = requests();
    let site = trace.catalog.sites().find(|(_, site)| site.name == "web::handle").unwrap().0;
    trace.catalog.ending.cause = Cause::Slow { site, duration: Nanos(21 * MS + 10 * US) };
    trace.catalog.ending.time = Some(Nanos(63_930 * US));
    let calls = &Folder::with(&trace).json("slow t.aftertrace --top 2")["calls"];
    assert_eq!(column(calls, "fields"), json!([{"id": 13}, {"id": 7}]));
    assert_eq!(column(calls, "triggered"), json!([true, false]));
}

#[test]
fn the_printed_cut_holds_the_call() {
    let folder = Folder::with(&requests());
    let report = folder.json("slow t.aftertrace --name handle");
    let arguments = report["calls"][0]["open"].as_str().unwrap().strip_prefix("aftertrace open ").unwrap();
    assert_eq!(folder.json(&format!("stats {arguments}"))["rows"][0]["max_ns"], report["max_ns"]);
}

#[test]
fn says_why_a_name_will_not_do() {
    let folder = Folder::with(&crash());
    let (status, message) = folder.failure("slow t.aftertrace --name shop");
    assert!(status == 2 && message.contains("`shop::price`"), "{message}");
    let (status, message) = folder.failure("slow t.aftertrace --name serve");
    assert!(status == 3 && message.contains("has no call with both"), "{message}");
}

#[test]
fn a_lone_call_is_taken_apart_without_a_typical_one() {
    let words = Folder::with(&crash()).words("slow t.aftertrace --name add");
    assert!(words.contains("no other call") && words.contains("60.0µs of the whole 90.0µs went to its own"), "{words}");
}

#[test]
fn a_task_that_moved_is_on_the_thread_of_its_slow_poll_and_not_beside_itself() {
    for ends_while_running in [false, true] {
        let mut trace = Trace::new();
        let t = &mut trace;
        let (first, second) = (t.thread("first"), t.thread("second"));
        let [job, parent] = ["job", "parent"].map(|name| t.site(SiteKind::Async, name, &[]));
        let (begun, other) = (Task::new(first, job, 1), function(t, "other", &[]));
        let (moved, parent) = (Task { thread: second, ..begun }, Task::new(second, parent, 2));
        parent.begin(t, 0, None, &[]);
        begun.begin(t, US, Some(parent), &[]);
        begun.resume(t, US);
        begun.suspend(t, 2 * US);
        parent.resume(t, 3 * US);
        moved.resume(t, 4 * US);
        call(t, first, other, MS, 2 * MS);
        let steps = if ends_while_running { [Task::end, Task::suspend] } else { [Task::suspend, Task::end] };
        steps.iter().for_each(|step| step(moved, t, 50 * MS));
        parent.suspend(t, 50 * MS + US);
        let call = &Folder::with(&trace).json("slow t.aftertrace --name job")["calls"][0];
        assert_eq!((&call["thread"], column(&call["meanwhile"], "name")), (&json!(2), json!(["other"])));
    }
}
