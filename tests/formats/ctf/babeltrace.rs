//! Our exports, as babeltrace2 reads them.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use aftertrace::formats::ctf::Writer;
use aftertrace::trace::{Cause, Datum, Fields, FieldsBuf, Kind, LossCause, SiteKind, Text, Writer as _};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{event, export, import, own};
use crate::generate;
use crate::outside::run;
use crate::traces::{HOSTILE_TEXT, Trace};

/// The lines for all events but those that introduce threads, and the warnings.
fn babeltrace(folder: impl AsRef<Path>, clock: &str) -> (Vec<String>, String) {
    let (out, warnings) = run(Command::new("babeltrace2").args([clock, "--no-delta"]).arg(folder.as_ref()));
    let lines = out.lines().filter(|line| !line.contains(" aftertrace:thread: "));
    (lines.map(|line| line.replacen(" shop:(4242)", "", 1)).collect(), warnings)
}

/// Checks each record's time, thread and whole numbers, and that the only warnings add up to what was lost.
fn assert_agrees(trace: &Trace) {
    let (lines, warnings) = babeltrace(export(trace).0, "--clock-cycles");
    assert_eq!(lines.len(), trace.records.len());
    let mut lost = 0;
    for (line, record) in lines.iter().zip(trace.records.iter()) {
        let thread = trace.catalog.thread(record.thread);
        assert!(line.starts_with(&format!("[{:020}]", record.time.0)), "{record:?} as {line}");
        assert!(line.contains(&format!("{{ thread = {}, vtid = {} }}", thread.number, thread.tid)), "{line}");
        if let Some(Datum::Uint(id)) = record.fields.get(0) {
            assert!(line.contains(&format!(" = {id}")) || line.contains(&format!(" = \"{id}\"")), "{id} in {line}");
        }
        if let Kind::Lost { count, .. } = record.kind {
            lost += count;
        }
    }
    let count = |line: &str| line.strip_prefix("WARNING: Tracer discarded ")?.split(' ').next()?.parse::<u64>().ok();
    assert_eq!(warnings.lines().map(count).sum::<Option<u64>>(), Some(lost), "{warnings}");
}

proptest! {
    #![proptest_config(generate::config())]

    #[test]
    #[ignore = "needs babeltrace2"]
    fn any_trace_is_read(steps in generate::steps()) {
        assert_agrees(&generate::build(&steps));
    }
}

#[test]
#[ignore = "needs babeltrace2"]
fn empty_long_and_untyped_traces_are_read() {
    assert_agrees(&Trace::new());
    assert_agrees(&own::varied());
    assert_agrees(&own::nested());
    let mut trace = Trace::new();
    let site = trace.site(SiteKind::Event, "e", &["n"]);
    let threads: Vec<_> = (0..40).map(|_| trace.thread("worker")).collect();
    for n in 0..200_000 {
        trace.push(n / 2 * 40_000_000, threads[n as usize * 7 % 40], event(site), &[Datum::Uint(n)]);
    }
    assert_agrees(&trace);
}

#[test]
#[ignore = "needs babeltrace2"]
fn a_wrapped_crash_dump_shows_its_calls_loss_and_ending() {
    let mut trace = Trace::new();
    let ([main, worker], add) =
        (["main", "worker"].map(|it| trace.thread(it)), trace.site(SiteKind::Function, "add", &["id"]));
    trace.push(1, worker, Kind::Lost { count: 70, cause: LossCause::Overwritten }, &[]);
    trace.exit(2, worker, add);
    trace.enter(3, main, add, &[Datum::Int(-7)]);
    let ending = &mut trace.catalog.ending;
    (ending.cause, ending.thread, ending.message) = (Cause::Panic, Some(main), "no stock".into());
    let (lines, warnings) = babeltrace(export(&trace).0, "--clock-seconds");
    let (main, worker) = ("{ thread = 1, vtid = 1001 }", "{ thread = 2, vtid = 1002 }");
    let expected = [
        format!(
            "[1700000000.000000001] aftertrace:lost: {worker}, {{ count = 70, cause = ( \"overwritten\" : container = 0 ) }}"
        ),
        format!("[1700000000.000000002] add:enter: {worker}, {{ start = ( \"unknown\" : container = 2 ) }}, {{ }}"),
        format!("[1700000000.000000002] add:exit: {worker}, {{ }}"),
        format!("[1700000000.000000003] add:enter: {main}, {{ id = -7 }}"),
    ];
    assert_eq!(lines[..4], expected);
    assert!(lines[4].contains("cause = ( \"panic\" ") && lines[4].contains("message = \"no stock\""), "{}", lines[4]);
    assert!(warnings.starts_with("WARNING: Tracer discarded 70 events"), "{warnings}");
}

#[test]
#[ignore = "needs babeltrace2"]
fn values_have_their_types() {
    let mut trace = Trace::new();
    let names = ["Bool", "a.b", "a_b", "struct", "u8", "日本", "", "wide", "list", "mixed"];
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "say \"é\"\\\n", &names));
    let (paid, open) = (trace.site(SiteKind::Variant, "Paid", &["sum"]), trace.site(SiteKind::Variant, "Open", &[]));
    let one: FieldsBuf = [Datum::Uint(1)].into_iter().collect();
    let mut values: FieldsBuf = [
        Datum::Bool(true),
        Datum::Uint(u64::MAX),
        Datum::F64(f64::NEG_INFINITY),
        Datum::Str(Text { bytes: b"nul\0\x1b", cut: true }),
        Datum::Bytes(b"\0\xff".into()),
        Datum::Duration(Duration::from_millis(1500)),
        Datum::Some(one.as_fields()),
        Datum::Int128(-2),
    ]
    .into_iter()
    .collect();
    let variants = [Datum::Variant(open, Fields::EMPTY), Datum::Variant(paid, one.as_fields())];
    for (slot, items) in [(8, [Datum::F32(0.5), Datum::F32(2.0)]), (9, variants)] {
        let array = values.begin(slot, Datum::Array(Fields::EMPTY));
        items.into_iter().for_each(|item| values.push(0, item));
        values.end(array, false);
    }
    trace.push_fields(0, thread, event(site), &values);
    let expected = concat!(
        r#"[00000000000000000000] say "é"\\n: { thread = 1, vtid = 1001 }, { Bool_ = ( "true" : container = 1 ), "#,
        r#"a_b = 18446744073709551615, a_b_2 = -inf, struct = "nul␀\e…", "#,
        r#"u8 = { len = 2, bytes = [ [0] = 0x0, [1] = 0xFF ] }, __ = { secs = 1, nanos = 500000000 }, __6 = { Some = 1 }, "#,
        r#"wide = { low = 18446744073709551614, high = -1 }, list = { len = 2, items = [ [0] = 0.5, [1] = 2 ] }, "#,
        r#"mixed = { len = 2, items = [ [0] = { tag = ( "v0" : container = 0 ), value = { ( "Open" : container = 0 ) } }, "#,
        r#"[1] = { tag = ( "v1" : container = 1 ), value = { { Paid = { sum = 1 } } } } ] } }"#,
    );
    assert_eq!(babeltrace(export(&trace).0, "--clock-cycles"), (vec![expected.into()], String::new()));
}

#[test]
#[ignore = "needs babeltrace2"]
fn the_folder_is_read_after_each_flush_whatever_the_names() {
    let (folder, mut trace) = (TempDir::new().unwrap(), Trace::new());
    let mut writer = Writer::create(&folder).unwrap();
    for (round, text) in HOSTILE_TEXT.iter().enumerate() {
        trace.catalog.process.program = text.to_string();
        let (thread, site) = (trace.thread(text), trace.site(SiteKind::Event, text, &[text, text, "last"]));
        let label = Datum::Variant(trace.site(SiteKind::Variant, text, &[]), Fields::EMPTY);
        let time = if text.is_empty() { u64::MAX } else { round as u64 };
        trace.push(time, thread, event(site), &[Datum::Str((*text).into()), label, Datum::Uint(round as u64)]);
        writer.write(&trace.catalog, &std::mem::take(&mut trace.records)).unwrap();
        writer.flush(&trace.catalog).unwrap();
        let (lines, warnings) = babeltrace(&folder, "--clock-seconds");
        assert_eq!((lines.len(), &*warnings), (round + 1, ""));
        assert!(lines[round].ends_with(&format!("last = {round} }}")) && !lines[round].contains(char::is_control));
    }
}

#[test]
#[ignore = "needs babeltrace2"]
fn what_babeltrace_rewrites_is_read_as_plain_events() {
    let mut trace = Trace::new();
    let (thread, add) = (trace.thread("main"), trace.site(SiteKind::Function, "add", &["id", "ok"]));
    trace.enter(3, thread, add, &[Datum::Int(-7), Datum::Bool(true)]);
    let (ours, rewritten) = (export(&trace).0, TempDir::new().unwrap());
    run(Command::new("babeltrace2").arg(ours.path()).args(["-o", "ctf", "-w"]).arg(rewritten.path()));
    let back = import(&rewritten);
    assert_eq!((&*back.lines()[1], back.catalog.damage()), ("event add:enter(id=-7, ok=true, thread=1)", &[][..]));
}
