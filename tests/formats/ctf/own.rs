//! What our writer writes, our reader gives back.

use std::fs;

use aftertrace::formats::ctf::Writer;
use aftertrace::trace::{
    Batch, Cause, Datum, Fields, FieldsBuf, Kind, Level, LossCause, Module, Nanos, Site, SiteKind, Thread, Writer as _,
};
use proptest::prelude::*;
use tempfile::TempDir;

use super::{contents, event, export, file_names, import};
use crate::generate;
use crate::traces::{HOSTILE_TEXT, Trace};

proptest! {
    #![proptest_config(generate::config())]

    #[test]
    fn any_trace_reads_back_exactly(steps in generate::steps()) {
        let trace = generate::build(&steps);
        let (folder, omissions) = export(&trace);
        let back = import(&folder);
        prop_assert_eq!(back.catalog.damage(), &[]);
        prop_assert_eq!(&back.catalog.process, &trace.catalog.process);
        prop_assert_eq!(back.lines(), trace.lines());
        if omissions.is_empty() {
            prop_assert_eq!(contents(&back), contents(&trace));
        }
    }
}

#[test]
fn a_packet_has_the_documented_bytes() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("m"), trace.site(SiteKind::Event, "tick", &["n"]));
    trace.push(5, thread, event(site), &[Datum::Uint(7)]);
    trace.push(5 + (1 << 32), thread, event(site), &[Datum::Uint(8)]);
    let bytes = fs::read(export(&trace).0.path().join("stream_0")).unwrap();
    let words = |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>();
    let context = [1, 0, 0, 0, 0xe9, 3, 0, 0];
    let introduction = [&[15, 0, 5, 0, 0, 0], &context[..], &words(&[1, 1001]), b"m\0"].concat();
    let compact = [&[18, 0, 5, 0, 0, 0], &context[..], &words(&[7])].concat();
    let extended = [&[0xff, 0xff, 18, 0, 0, 0], &words(&[5 + (1 << 32)])[..], &context, &words(&[8])].concat();
    assert_eq!(bytes[..4], [0xc1, 0x1f, 0xfc, 0xc1]);
    assert_eq!(bytes[24..80], words(&[0, 5, 5 + (1 << 32), 164 * 8, 168 * 8, 0, 0]));
    assert_eq!(bytes[80..164], [introduction, compact, extended].concat());
    assert_eq!(bytes[164..], crc32fast::hash(&bytes[..164]).to_le_bytes());
}

#[test]
fn the_catalog_reads_back() {
    let mut trace = Trace::new();
    let text = HOSTILE_TEXT.concat() + "␀␛%41";
    let thread = trace.catalog.add_thread(Thread::new(u64::MAX, 1 << 40, &text));
    trace.thread("without records");
    let mut site = Site::new(SiteKind::Scope, &text).with_fields(["Bool", "a.b", "a_b", ""]);
    (site.target, site.file, site.line, site.level) = ("shop".into(), "src/a b.rs".into(), 9, Level::Trace);
    (site.untimed, site.stuck) = (true, Some(Nanos(5)));
    let site = trace.catalog.add_site(site);
    trace.enter(1, thread, site, &[Datum::Str((&text).into()), Datum::Char('\0'), Datum::Null, Datum::Elided]);
    let mut module = Module::default();
    (module.path, module.build_id, module.addresses) = ("/bin/shop".into(), vec![0, b'*', b'/', 0xff], 4..9);
    trace.catalog.process.modules.push(module);
    (trace.catalog.process.filter, trace.catalog.untracked) = ("shop=debug".into(), 3);
    let ending = &mut trace.catalog.ending;
    (ending.message, ending.location, ending.suppressed) = (text, "a.rs:1:2".into(), 2);
    for (cause, thread, time) in [
        (Cause::Panic, Some(thread), Some(Nanos(9))),
        (Cause::Exit { status: Some(-1) }, None, Some(Nanos(0))),
        (Cause::Exit { status: None }, None, None),
        (Cause::Signal { signal: 11, address: Some(0) }, Some(thread), None),
        (Cause::Stuck { site, duration: Nanos(8) }, Some(thread), Some(Nanos(9))),
    ] {
        (trace.catalog.ending.cause, trace.catalog.ending.thread, trace.catalog.ending.time) = (cause, thread, time);
        let back = import(export(&trace).0);
        assert_eq!(contents(&back), contents(&trace));
        assert_eq!((&back.catalog.ending, &back.catalog.process), (&trace.catalog.ending, &trace.catalog.process));
        assert!(back.catalog.threads().eq(trace.catalog.threads()));
        assert_eq!(back.catalog.untracked, 3);
    }
}

#[test]
fn the_folder_is_whole_after_each_flush() {
    let folder = TempDir::new().unwrap();
    let (mut trace, mut writer) = (Trace::new(), Writer::create(&folder).unwrap());
    assert!(import(&folder).records.is_empty());
    let (thread, mut expected) = (trace.thread(""), Vec::new());
    for round in 0..5 {
        let site = trace.site(SiteKind::Event, &format!("e{round}"), &["n"]);
        trace.push(round, thread, event(site), &[Datum::Uint(round)]);
        writer.write(&trace.catalog, &std::mem::take(&mut trace.records)).unwrap();
        writer.flush(&trace.catalog).unwrap();
        expected.push(format!("event e{round}(n={round})"));
        assert_eq!(import(&folder).lines(), expected);
    }
    let length = || fs::metadata(folder.path().join("stream_0")).unwrap().len();
    let before = length();
    writer.write(&trace.catalog, &Batch::new()).and_then(|()| writer.flush(&trace.catalog)).unwrap();
    assert_eq!(length(), before);
    trace.catalog.thread_mut(thread).unwrap().name = "named late".into();
    writer.finish(&trace.catalog).unwrap();
    assert_eq!(import(&folder).catalog.thread(thread).name, "named late");
}

#[test]
fn metadata_is_in_place_before_a_full_packet() {
    let (folder, mut trace) = (TempDir::new().unwrap(), Trace::new());
    let (thread, site) = (trace.thread(""), trace.site(SiteKind::Event, "e", &[]));
    (0..6000).for_each(|time| trace.push(time, thread, event(site), &[]));
    Writer::create(&folder).unwrap().write(&trace.catalog, &trace.records).unwrap();
    let back = import(&folder);
    assert!(back.records.len() > 4000 && back.catalog.damage().is_empty());
}

#[test]
fn many_threads_share_a_few_streams_and_keep_their_order_at_equal_times() {
    let mut trace = Trace::new();
    let site = trace.site(SiteKind::Event, "e", &[]);
    let threads: Vec<_> = (0..5000).map(|index| trace.thread(&format!("t{index}"))).collect();
    for (step, &thread) in (0..).zip(threads.iter().rev().chain(&threads)) {
        trace.push(step / 3, thread, event(site), &[]);
    }
    let folder = export(&trace).0;
    assert_eq!(file_names(&folder).len(), 17);
    let back = import(&folder);
    assert_eq!(back.catalog.threads().len(), 5000);
    assert_eq!(contents(&back), contents(&trace));
}

/// One site whose values have 128 combinations of types, and one value that nests 20 deep.
pub(super) fn varied() -> Trace {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "e", &["a", "b", "c", "d", "e", "f", "g"]));
    let mut deep = FieldsBuf::new();
    let groups: Vec<_> = (0..20).map(|_| deep.begin(0, Datum::Array(Fields::EMPTY))).collect();
    groups.into_iter().rev().for_each(|group| deep.end(group, false));
    trace.push_fields(0, thread, event(site), &deep);
    for bits in 0..128 {
        let values =
            [0, 1, 2, 3, 4, 5, 6].map(|bit| if bits >> bit & 1 == 0 { Datum::Null } else { Datum::Uint(bits) });
        trace.push(bits, thread, event(site), &values);
    }
    trace
}

/// Arrays of mixed items, as deep as values keep their types, and fields whose names differ by an underscore.
pub(super) fn nested() -> Trace {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "e", &["_len", "len", "__len"]));
    let mut values: FieldsBuf = [Datum::Uint(77), Datum::Null].into_iter().collect();
    let mut groups = Vec::new();
    for slot in [2, 0, 0, 0, 0, 0, 0, 0] {
        groups.push(values.begin(slot, Datum::Array(Fields::EMPTY)));
        values.push(0, Datum::Bytes(b"ab".into()));
    }
    groups.into_iter().rev().for_each(|group| values.end(group, false));
    (0..2).for_each(|time| trace.push_fields(time, thread, event(site), &values));
    trace
}

#[test]
fn nested_values_keep_their_types() {
    let trace = nested();
    assert_eq!(contents(&import(export(&trace).0)), contents(&trace));
}

#[test]
fn values_beyond_the_limits_of_classes_become_text() {
    let trace = varied();
    let (folder, omissions) = export(&trace);
    assert_eq!(omissions.iter().collect::<Vec<_>>(), [("values written as text, without their types", 1 + 65 * 7)]);
    assert_eq!(fs::read_to_string(folder.path().join("metadata")).unwrap().matches("name = \"e\"").count(), 64);
    assert_eq!(import(&folder).lines(), trace.lines());
}

#[test]
fn sites_beyond_the_limit_of_classes_keep_their_names_and_values() {
    let mut trace = Trace::new();
    let thread = trace.thread("main");
    for number in 0..33_000 {
        let site = trace.site(SiteKind::Function, &format!("f{number}"), &["n"]);
        trace.enter(number, thread, site, &[Datum::Uint(number)]);
    }
    let (folder, omissions) = export(&trace);
    assert_eq!(omissions.iter().map(|(_, count)| count).sum::<u64>(), 33_000 + 18 - 32_768);
    assert_eq!(import(&folder).lines(), trace.lines());
}

#[test]
fn what_does_not_fit_is_counted() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "e", &["big"]));
    trace.push(1, thread, event(site), &[Datum::Bytes((&vec![7; (16 << 20) + 1]).into())]);
    trace.push(u64::MAX, thread, Kind::Lost { count: u64::MAX, cause: LossCause::NoRoom }, &[Datum::Null]);
    let (folder, omissions) = export(&trace);
    assert_eq!(omissions.iter().map(|(_, count)| count).collect::<Vec<_>>(), [1, 1, 1]);
    let back = import(&folder);
    let records: Vec<_> = back.records.iter().collect();
    assert!(matches!(records[0].fields.get(0), Some(Datum::Bytes(kept)) if kept.cut && kept.bytes.len() == 16 << 20));
    assert_eq!(records[1].time, Nanos(7_300_000_000_000_000_000));
}

#[test]
fn an_earlier_trace_is_replaced_and_nothing_else_is_deleted() {
    let folder = export(&generate::build(&[(23, 0, 1, 1), (23, 1, 1, 1)])).0;
    let path = |name| folder.path().join(name);
    fs::create_dir(path("index")).unwrap();
    for (name, text) in [(".hidden", "mine"), ("index/a", "mine"), ("empty", ""), ("notes", "mine")] {
        fs::write(path(name), text).unwrap();
    }
    let before = file_names(&folder);
    assert!(Writer::create(&folder).unwrap_err().to_string().contains("notes is not part of a CTF trace"));
    assert_eq!(file_names(&folder), before);

    fs::remove_file(path("notes")).unwrap();
    Writer::create(&folder).unwrap();
    assert_eq!(file_names(&folder), [".hidden", "empty", "index", "metadata"]);
    assert!(import(&folder).records.is_empty());

    fs::write(path("metadata"), "another program's").unwrap();
    assert!(Writer::create(&folder).is_err());
    assert_eq!(fs::read_to_string(path("metadata")).unwrap(), "another program's");
}

#[test]
fn classes_for_empty_strings_leave_room_for_types() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("m"), trace.site(SiteKind::Event, "e", &["a", "b", "c", "d", "e", "f", "g"]));
    for n in 0..128 {
        let texts: Vec<_> = (0..7).map(|bit| Datum::Str(["", "x"][n >> bit & 1].into())).collect();
        trace.push(1, thread, event(site), &texts);
    }
    let (folder, omissions) = export(&trace);
    assert!(omissions.is_empty(), "{omissions:?}");
    assert_eq!(contents(&import(&folder)), contents(&trace));
}
