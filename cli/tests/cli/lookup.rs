//! `--where`, `--grep` and `--span`.

use std::time::Duration;

use aftertrace::trace::{Datum, FieldsBuf, Kind, SiteKind, Text};
use serde_json::json;

use crate::fixtures::{Task, call, crash, function, orders, rehash, requests};
use crate::log::messages;
use crate::run::{Folder, column};
use crate::traces::Trace;

#[test]
fn a_match_brings_all_that_happened_inside_it_on_any_thread() {
    let folder = Folder::with(&orders());
    let second = folder.json_lines("show t.aftertrace --since 2s --until 2.5s").split_off(1);
    assert_eq!(second.len(), 14);
    // The user is recorded after the request's first event.
    for cut in ["--where id=2", "--where user=bob", "--grep bo", "--span 20", "--span request#20"] {
        assert_eq!(folder.json_lines(&format!("show t.aftertrace {cut}"))[1..], second, "{cut}");
    }
}

#[test]
fn a_return_value_matches_the_whole_call() {
    let records = Folder::with(&orders()).json_lines("show t.aftertrace --where return=false").split_off(1);
    assert_eq!(column(&records.into(), "kind"), json!(["enter", "event", "exit"]));
}

#[test]
fn values_of_one_field_are_alternatives_and_other_flags_narrow() {
    let folder = Folder::with(&orders());
    for (cuts, expected) in [
        ("--where id=1 --where id=3 --grep parcel", &["parcel 1 left", "parcel 3 left"][..]),
        ("--where user=ada --where cents=300", &["order 3 came", "parcel 3 left"]),
        ("--where user=ada --where id=2", &[]),
        ("--where user=bob --name pay", &["Card declined"]),
        ("--where user=bob --thread pool", &["parcel 2 left"]),
        ("--span 11 --span 31", &["parcel 1 left", "parcel 3 left"]),
        ("--grep card --grep order*3", &["Card declined", "order 3 came"]),
        ("--grep CARD", &[]),
        ("--grep cents=1", &["order 1 came", "parcel 1 left"]),
        ("--grep user=\"bob\" --level error", &["Card declined"]),
        ("--grep cents", &[]),
    ] {
        assert_eq!(messages(&folder, cuts), expected, "{cuts}");
    }
}

#[test]
fn every_report_and_convert_take_a_lookup() {
    let folder = Folder::with(&orders());
    let rows = folder.json("stats t.aftertrace --where user=ada")["rows"].take();
    assert_eq!(column(&rows, "count"), json!([2, 2, 2]));
    assert_eq!(folder.json("slow t.aftertrace --where user=bob --name request")["calls"][0]["fields"]["id"], 2);
    assert_eq!(folder.text("flame t.aftertrace --folded --span 31"), "shop::ship 2000000\n");
    folder.text("convert t.aftertrace -o one.aftertrace --where id=2");
    assert_eq!(folder.json_lines("show one.aftertrace")[1..], folder.json_lines("show t.aftertrace --where id=2")[1..]);
    let spans = Folder::with(&crash()).json("why t.aftertrace --where id=4")["spans"].take();
    assert_eq!(column(&spans, "name"), json!(["shop::checkout", "shop::db::query"]));
    let child = Folder::with(&crash()).words("why t.aftertrace --span 8");
    assert!(child.contains("in span #7, which has ended or is outside the cuts"), "{child}");
}

#[test]
fn a_request_that_moved_between_threads_reads_in_time_order() {
    let mut trace = Trace::new();
    let (threads, site) = ([trace.thread("a"), trace.thread("b")], trace.site(SiteKind::Async, "handle", &[]));
    let step = function(&mut trace, "step", &[]);
    for (time, thread) in [(0, threads[1]), (10, threads[0]), (20, threads[1])] {
        Task::new(thread, site, 1).resume(&mut trace, time);
        call(&mut trace, thread, step, time + 1, time + 2);
        Task::new(thread, site, 1).suspend(&mut trace, time + 3);
    }
    let text = Folder::with(&trace).text("show t.aftertrace --span 1");
    let polls: Vec<_> =
        text.split("\nthread ").skip(1).map(|poll| (&poll[..5], poll.matches(['{', '}']).count())).collect();
    assert_eq!(polls, [("2 (b)", 2), ("1 (a)", 2), ("2 (b)", 2)], "{text}");
}

#[test]
fn slow_explains_a_match_against_the_whole_trace() {
    for (trace, lookup, name) in [(rehash(), "key=150", "store::get"), (requests(), "id=7", "web::handle")] {
        let folder = Folder::with(&trace);
        let found = folder.json(&format!("slow t.aftertrace --where {lookup}"));
        let slowest = folder.json(&format!("slow t.aftertrace --name {name} --top 1"));
        assert!(found["name"] == name && found["count"] == 1, "{found}");
        assert_eq!((&found["calls"], &found["typical"]), (&slowest["calls"], &slowest["typical"]));
    }
    let several = Folder::with(&requests()).json("slow t.aftertrace --where id=13 --where id=5");
    assert!(several["typical"]["fields"]["id"] == 5 && several["calls"][0]["cause"] == "child", "{several}");
}

#[test]
fn a_span_that_began_elsewhere_is_inside_a_match_while_it_runs_there() {
    let mut trace = Trace::new();
    let (thread, handle) = (trace.thread(""), function(&mut trace, "handle", &["id"]));
    let (pool, query) =
        (Task::new(thread, trace.site(SiteKind::Span, "pool", &[]), 1), function(&mut trace, "query", &[]));
    pool.begin(&mut trace, 0, None, &[]);
    for id in 1..4 {
        trace.enter(10 * id, thread, handle, &[Datum::Uint(id)]);
        pool.resume(&mut trace, 10 * id);
        call(&mut trace, thread, query, 10 * id + 1, 10 * id + 2);
        pool.suspend(&mut trace, 10 * id + 3);
        trace.exit(10 * id + 3, thread, handle);
    }
    let records = Folder::with(&trace).json_lines("show t.aftertrace --where id=2").split_off(1).into();
    assert_eq!(column(&records, "time_ns"), json!([20, 20, 20, 21, 22, 23, 23]));
}

#[test]
fn values_are_found_as_people_type_them() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), trace.site(SiteKind::Event, "sample", &["v"]));
    let (user, id) = (trace.site(SiteKind::Struct, "User", &["age"]), trace.site(SiteKind::Struct, "Id", &["0"]));
    let part = |datum| FieldsBuf::from_iter([datum]);
    let (seventy, age, ninety) = (part(Datum::Uint(70)), part(Datum::Uint(36)), part(Datum::Int(90)));
    let some_user = part(Datum::Struct(user, age.as_fields()));
    let samples = [
        (Datum::Uint(7), &["v=7", "v==7", "v=\"7\""][..]),
        (Datum::Int(-7), &["v=-7"]),
        (Datum::F64(2.0), &["v=2", "v=2.00"]),
        (Datum::Str("a=b".into()), &["v=a=b", "v=a*b"]),
        (Datum::Str("".into()), &["v=\"\""]),
        (Datum::Formatted("Some(\"tea\")".into()), &["v=tea", "v='tea'", "v=Some(\"tea\")"]),
        (Datum::Str(Text { bytes: b"/long/pa", cut: true }), &["v=/long/path", "v=/long/*"]),
        (Datum::Duration(Duration::from_millis(1500)), &["v=1.5s", "v=1500ms"]),
        (Datum::Array(seventy.as_fields()), &["v=70", "v=[70]"]),
        (Datum::Struct(id, ninety.as_fields()), &["v=90", "v.0=90"]),
        (Datum::Some(some_user.as_fields()), &["v.age=36"]),
    ];
    for (time, (datum, _)) in (0..).zip(samples) {
        trace.push(time, thread, Kind::Event { site, parent: None }, &[datum]);
    }
    let folder = Folder::with(&trace);
    for (time, pattern) in samples.iter().enumerate().flat_map(|(time, it)| it.1.iter().map(move |it| (time, it))) {
        let found = folder.json_lines(&format!("log t.aftertrace --where {pattern}")).split_off(1).into();
        assert_eq!(column(&found, "time_ns"), json!([time]), "{pattern}");
    }
    assert!(folder.failure("log t.aftertrace --where age=36").1.contains("as OUTER.INNER, there are `0`, `age`"));
}

#[test]
fn a_lookup_that_fails_says_why() {
    let folder = Folder::with(&crash());
    for (cut, expected, hint) in [
        (
            "--where tabel=users",
            3,
            "did you mean `table`? The fields are `error`, `id`, `item`, `key`, `port`, `table`",
        ),
        ("--where id", 2, "write FIELD=VALUE"),
        ("--where id=", 2, "`id=*` is any value"),
        ("--where =7", 2, "it names no field"),
        ("--where id>=7", 2, "`=` is the only comparison"),
        ("--grep=", 2, "the text is empty"),
        ("--span seven", 2, "a number from 1"),
        ("--since 17:69", 2, "`17:69` is not a time of day"),
    ] {
        let (status, message) = folder.failure(&format!("show t.aftertrace {cut}"));
        assert!(status == expected && message.contains(hint), "{cut}: {status} {message}");
    }
    for (cut, reason) in [
        ("--where item=tea --where id=99", "no record has `id=99`; it may be among the lost records"),
        ("--span 99", "no record has the span id `#99`"),
        ("--grep tea|jam", "--grep takes no regular expression"),
    ] {
        assert!(folder.words(&format!("stats t.aftertrace {cut}")).contains(reason), "{cut}");
    }
}
