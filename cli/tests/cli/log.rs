use aftertrace::trace::{Datum, Kind, LossCause, SiteKind};
use serde_json::{Value, json};

use crate::fixtures::{Task, function, orders};
use crate::run::{Folder, column};
use crate::traces::Trace;

pub fn messages(folder: &Folder, flags: &str) -> Vec<String> {
    let lines = folder.json_lines(format!("log t.aftertrace {flags}").trim_end());
    lines[1..].iter().filter_map(|line| Some(line["message"].as_str()?.to_owned())).collect()
}

#[test]
fn prints_a_line_for_each_event() {
    insta::assert_snapshot!(Folder::with(&orders()).text("log t.aftertrace"));
}

#[test]
fn a_level_keeps_the_more_severe_too() {
    let folder = Folder::with(&orders());
    assert_eq!(messages(&folder, "--level error"), ["Card declined"]);
    assert_eq!(messages(&folder, "--level WARNING"), ["Card declined", "parcel 2 left"]);
    assert!(folder.words("log t.aftertrace --level error --where id=1").contains("No events at level error or above"));
    assert!(folder.failure("log t.aftertrace --level loud").1.contains("the levels are error, warn"));
}

#[test]
fn an_event_keeps_its_surroundings_under_any_cut() {
    let folder = Folder::with(&orders());
    for cut in ["--level error", "--grep declined", "--where return=false", "--since 2.0025s --until 2.0035s"] {
        let [_, mut event] = folder.json_lines(&format!("log t.aftertrace {cut}")).try_into().unwrap();
        let spans = event["spans"].take();
        assert_eq!(column(&spans, "name"), json!(["request", "shop::pay"]), "{cut}");
        assert_eq!((&spans[0]["id"], &spans[0]["fields"]), (&json!(20), &json!({"id": 2, "user": "bob"})), "{cut}");
        assert_eq!(event["time"], "2023-11-14T22:13:22.003000+00:00");
        assert!(event["time_unix_ns"] == 1_700_000_002_003_000_000_u64 && event["time_ns"] == 2_003_000_000);
        assert!(event["level"] == "error" && event["fields"]["cents"] == 200 && event["thread"] == 1);
    }
}

#[test]
fn an_event_is_not_inside_a_span_that_only_shares_its_stack() {
    let mut trace = Trace::new();
    let (thread, span) = (trace.thread(""), trace.site(SiteKind::Span, "span", &[]));
    let (outer, inner) = (function(&mut trace, "outer", &[]), function(&mut trace, "inner", &[]));
    let (own, other, site) =
        (Task::new(thread, span, 1), Task::new(thread, span, 2), trace.site(SiteKind::Event, "note", &[]));
    own.begin(&mut trace, 0, None, &[]);
    trace.enter(1, thread, outer, &[]);
    other.resume(&mut trace, 2);
    trace.enter(3, thread, inner, &[]);
    for parent in [own, other] {
        trace.push(4, thread, Kind::Event { site, parent: Some(parent.span) }, &[]);
    }
    let text = Folder::with(&trace).text("log t.aftertrace");
    assert!(
        text.contains("INFO  span#1 > inner: note\n") && text.contains("INFO  outer > span#2 > inner: note\n"),
        "{text}"
    );
}

#[test]
fn a_printed_time_can_be_pasted_in_any_zone() {
    let folder = Folder::with(&orders());
    let in_tokyo = |arguments: &str| {
        let output = folder.command(arguments).env("TZ", "JST-9").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let text = in_tokyo("log t.aftertrace --grep came");
    let time = text.lines().last().unwrap().split(' ').next().unwrap();
    assert_eq!(time, "2023-11-15T07:13:23.000001+09:00");
    assert_eq!(messages(&folder, &format!("--since {time} --until {time}")), ["order 3 came"]);
    assert_eq!(in_tokyo("log t.aftertrace --since 7:13:23").matches("INFO").count(), 2);
    assert_eq!(messages(&folder, "--since 22:13:23"), ["order 3 came", "parcel 3 left"]);
    assert_eq!(messages(&folder, "--since 2023-11-14 --until 22:13:22"), ["order 1 came", "parcel 1 left"]);
}

#[test]
fn a_time_that_misses_the_trace_says_what_it_covers() {
    let folder = Folder::with(&orders());
    for (cut, problem) in [("--since 23:13", "--since is after"), ("--until 21:13", "--until is before")] {
        let expected = format!("{problem} the records, which are from 2023-11-14T22:13:21.000000+00:00 to ");
        assert!(folder.words(&format!("log t.aftertrace {cut}")).contains(&expected), "{cut}");
    }
    assert!(folder.words("why t.aftertrace --until 21:13").contains("The trace goes on after --until"));
    assert!(folder.failure("log t.aftertrace --since 22:13:22 --until 22:13").1.contains("--since is later"));
}

#[test]
fn without_a_wall_clock_times_count_from_the_start() {
    let mut trace = orders();
    trace.catalog.process.started_unix_ns = 0;
    let folder = Folder::with(&trace);
    assert!(folder.text("log t.aftertrace").contains("\n2.003000s ERROR "));
    assert_eq!(folder.json_lines("log t.aftertrace")[1]["time"], Value::Null);
    let (status, message) = folder.failure("log t.aftertrace --since 17:29");
    assert!(status == 2 && message.contains("--since: the trace has no wall clock"), "{message}");
}

#[test]
fn a_gap_between_events_has_a_line() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "tick", &["n"]));
    for n in 1..3 {
        trace.push(n, thread, Kind::Lost { count: 5 * n, cause: LossCause::Overwritten }, &[]);
        trace.push(n, thread, Kind::Event { site, parent: None }, &[Datum::Uint(n)]);
    }
    let text = Folder::with(&trace).text("log t.aftertrace");
    let lines: Vec<_> =
        text.split_once("\n\n").unwrap().1.lines().map(|line| line.split_once(' ').unwrap().1).collect();
    assert_eq!(lines, ["INFO  tick n=1", "----- thread 1 (main) lost 10 records (overwritten)", "INFO  tick n=2"]);
}
