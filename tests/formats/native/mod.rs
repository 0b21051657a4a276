//! The native format carries the whole model, and survives damage.

use aftertrace::formats::native::{Reader, Writer};
use aftertrace::trace::{Cause, Datum, Error, Kind, Module, Nanos, SiteId, SiteKind};
use proptest::prelude::*;

use crate::generate;
use crate::traces::Trace;

fn bytes_of(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    trace.write(&mut Writer::new(&mut bytes));
    bytes
}

fn read(bytes: &[u8]) -> Result<Trace, Error> {
    Trace::read(&mut Reader::new(bytes)?)
}

/// Everything about each record, with its thread by number.
fn in_full(trace: &Trace) -> Vec<String> {
    let thread = |id| trace.catalog.thread(id);
    trace.records.iter().map(|r| format!("{:?} {:?} {:?} {:?}", r.time, thread(r.thread), r.kind, r.fields)).collect()
}

proptest! {
    #![proptest_config(generate::config())]

    #[test]
    fn everything_comes_back(steps in generate::steps()) {
        let trace = generate::build(&steps);
        let back = read(&bytes_of(&trace)).unwrap();
        prop_assert_eq!(in_full(&back), in_full(&trace));
        prop_assert!(back.catalog.sites().eq(trace.catalog.sites()));
        prop_assert_eq!(back.catalog.damage_count(), 0);
    }
}

#[test]
fn the_process_and_its_ending_come_back() {
    let mut trace = Trace::new();
    let thread = trace.thread("main");
    let mut module = Module::default();
    (module.path, module.build_id, module.bias, module.addresses) =
        ("/bin/shop".into(), vec![0xab, 1], 4096, 4096..9000);
    trace.catalog.process.modules.push(module);
    let ending = &mut trace.catalog.ending;
    (ending.cause, ending.time, ending.thread) =
        (Cause::Signal { signal: 11, address: Some(8) }, Some(Nanos(77)), Some(thread));
    (ending.message, ending.location, ending.suppressed) = ("why".into(), "a.rs:1:2".into(), 3);
    let back = read(&bytes_of(&trace)).unwrap();
    assert_eq!((&back.catalog.process, &back.catalog.ending), (&trace.catalog.process, &trace.catalog.ending));
}

#[test]
fn records_of_one_instant_keep_their_order_across_threads() {
    let mut trace = Trace::new();
    let (threads, site) = (["a", "b", "c"].map(|name| trace.thread(name)), trace.site(SiteKind::Event, "e", &["n"]));
    (0..100).for_each(|n| {
        trace.push(5, threads[n * n % 7 % 3], Kind::Event { site, parent: None }, &[Datum::Uint(n as u64)])
    });
    assert_eq!(in_full(&read(&bytes_of(&trace)).unwrap()), in_full(&trace));
}

/// Three threads of 20 numbered events, each thread's in a frame of its own.
fn three_frames() -> (Vec<String>, Vec<u8>) {
    let mut trace = Trace::new();
    let (threads, site) = (["a", "b", "c"].map(|name| trace.thread(name)), trace.site(SiteKind::Event, "e", &["n"]));
    (0..60).for_each(|n| {
        trace.push(n * 100, threads[n as usize % 3], Kind::Event { site, parent: None }, &[Datum::Uint(n)])
    });
    (in_full(&trace), bytes_of(&trace))
}

#[test]
fn one_changed_byte_costs_one_frame_at_most_and_is_reported() {
    let (whole, bytes) = three_frames();
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 0x55;
        let back = read(&changed).unwrap();
        let records = in_full(&back);
        assert!(records.len() >= 40 && records.iter().all(|record| whole.contains(record)), "byte {at}");
        assert_eq!(back.lines()[0].split('(').next(), Some("event e"), "byte {at}");
        assert!(back.catalog.damage_count() > 0, "byte {at}");
    }
}

#[test]
fn a_cut_file_gives_its_whole_frames_and_says_that_it_is_cut() {
    let (whole, bytes) = three_frames();
    let mut counts = Vec::new();
    for length in 0..bytes.len() {
        let Ok(back) = read(&bytes[..length]) else {
            assert!(length < 16, "cut at {length}");
            continue;
        };
        assert!(in_full(&back).iter().all(|record| whole.contains(record)), "cut at {length}");
        assert_eq!(back.catalog.damage_count(), 1, "cut at {length}");
        counts.push(back.records.len());
    }
    counts.dedup();
    assert_eq!(counts, [0, 20, 40, 60]);
}

#[test]
fn a_later_version_is_refused_by_name() {
    let mut header = b"AFTRTRCE\x03\0\0\0".to_vec();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    let error = read(&header).err().unwrap().to_string();
    assert_eq!(error, "not a valid aftertrace trace at byte 8: it has version 3, which needs a newer aftertrace");
}

#[test]
fn false_frames_with_huge_lengths_end_in_an_error() {
    let mut bytes = three_frames().1[..16].to_vec();
    let false_frame = [&b"\xa7FRM\0\0\0\0\x03\0\xff\xff"[..], &(1u32 << 20).to_le_bytes()].concat();
    bytes.extend(false_frame.repeat(1 << 17));
    assert!(read(&bytes).err().unwrap().to_string().contains("false lengths"));
}

#[test]
fn a_value_too_large_for_a_record_is_left_out_and_counted() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), trace.site(SiteKind::Event, "e", &["blob", "n"]));
    trace.push(
        0,
        thread,
        Kind::Event { site, parent: None },
        &[Datum::Bytes((&vec![7; 1 << 20]).into()), Datum::Uint(5)],
    );
    let mut bytes = Vec::new();
    assert_eq!(trace.write(&mut Writer::new(&mut bytes)).iter().map(|(_, count)| count).sum::<u64>(), 1);
    assert_eq!(read(&bytes).unwrap().lines(), ["event e(blob=…, n=5)"]);
}

#[test]
fn a_site_that_is_not_described_is_damage_and_an_impossible_one_is_left_out() {
    for (site, kept, problem) in [(9, 3, "is not described"), (1 << 27, 0, "has an impossible site")] {
        let mut trace = Trace::new();
        let (thread, site) = (trace.thread("main"), SiteId(site));
        trace.enter(1, thread, site, &[]);
        trace.push(2, thread, Kind::Event { site, parent: None }, &[]);
        trace.exit(3, thread, site);
        let back = read(&bytes_of(&trace)).unwrap();
        assert_eq!(back.lines().len(), kept);
        assert!(back.catalog.damage()[0].problem.ends_with(problem), "{:?}", back.catalog.damage());
    }
}
