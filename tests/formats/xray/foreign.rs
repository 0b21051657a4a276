//! Files that our writer did not make.

use std::io::Cursor;

use aftertrace::formats::xray::{Names, Reader};
use aftertrace::trace::{Kind, Outcome, Start};

use super::import;
use crate::outside;
use crate::traces::Trace;

/// A metadata record, with the filler that the runtime leaves.
fn metadata(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
    let mut record = [&[kind << 1 | 1], &*fields.concat()].concat();
    record.resize(16, 0xaa);
    record
}

fn function(id: u32, action: u32, delta: u32) -> Vec<u8> {
    [id << 4 | action << 1, delta].map(u32::to_le_bytes).concat()
}

/// A file at 2 GHz with one buffer, of thread 77 on processor 3 from tick 1000.
fn file(version: u16, body: &[Vec<u8>]) -> Vec<u8> {
    let mut buffer = [metadata(0, &[&77u32.to_le_bytes()]), metadata(4, &[&[0; 12]])].concat();
    if version >= 3 {
        buffer.extend(metadata(9, &[&55u32.to_le_bytes()]));
    }
    buffer.extend(metadata(2, &[&3u16.to_le_bytes(), &1000u64.to_le_bytes()]));
    buffer.extend(body.concat());
    if version == 1 {
        buffer.extend(metadata(1, &[]));
        buffer.resize(512, 0xff);
    } else {
        buffer = [metadata(7, &[&(buffer.len() as u64).to_le_bytes()]), buffer].concat();
    }
    let header = [u64::from(version) | 1 << 16, 2_000_000_000, 512, 0].map(u64::to_le_bytes);
    [header.concat(), buffer].concat()
}

fn timed_lines(bytes: &[u8]) -> Vec<String> {
    let trace = import(bytes, &Names::default()).unwrap();
    assert_eq!(trace.catalog.damage(), []);
    trace.records.iter().map(|record| format!("{} {}", record.time.0, trace.describe(record))).collect()
}

#[test]
fn every_version_reads() {
    for version in 1..=5 {
        let time = if version == 5 { 0u32.to_le_bytes().to_vec() } else { 1020u64.to_le_bytes().to_vec() };
        let body = [
            function(1, 0, 20),
            metadata(6, &[&7u64.to_le_bytes()]),
            metadata(6, &[&u64::MAX.to_le_bytes()]),
            metadata(5, &[&2u32.to_le_bytes(), &time]),
            b"hi".to_vec(),
            function((1 << 28) - 1, 0, 2),
            metadata(3, &[&9000u64.to_le_bytes()]),
            function(1, 2, 2),
        ];
        let expected = [
            "0 Cpu { cpu: 3 }",
            "10 enter #1(arg0=7, arg1=18446744073709551615)",
            "10 event custom event(data=\"hi\")",
            "11 enter #268435455",
            "11 exit #268435455",
            "4001 exit #1",
        ];
        assert_eq!(timed_lines(&file(version, &body)), expected, "version {version}");
    }
}

#[test]
fn a_typed_event_moves_the_running_time() {
    let event = metadata(8, &[&1u32.to_le_bytes(), &10u32.to_le_bytes(), &9u16.to_le_bytes()]);
    let lines = timed_lines(&file(5, &[event, vec![0xff], function(1, 0, 2)]));
    assert_eq!(lines[1..], ["5 event typed event(data=b\"\\xff\", type=9)", "6 enter #1"]);
}

#[test]
fn a_length_of_gigabytes_is_an_error() {
    let event = file(5, &[metadata(5, &[&i32::MAX.to_le_bytes(), &[0; 4]])]);
    let error = import(&event, &Names::default()).err().unwrap().to_string();
    assert_eq!(error, "not a valid XRay trace at byte 112: an event claims more bytes than its buffer has");
    let mut extents = file(5, &[]);
    extents[33..41].fill(0xff);
    assert!(import(&extents, &Names::default()).err().unwrap().to_string().contains("at byte 32: a buffer claims"));
}

#[test]
#[ignore = "needs cc, and llvm-xray-19"]
fn names_come_from_a_linked_binary() {
    // The map as clang lays it out: two entries a function, with relative addresses from version 2 on.
    for (suffix, version) in [("-.", 2), ("", 0)] {
        let mut source = String::from(".section .note.GNU-stack,\"\",@progbits\n");
        for name in ["first", "main"] {
            source += &format!(".text\n.globl {name}\n.type {name},@function\n{name}: ret\n.size {name},1\n");
            source += ".section xray_instr_map,\"aw\",@progbits\n";
            for kind in 0..2 {
                source += &format!(".quad {name}{suffix}\n.quad {name}{suffix}\n.byte {kind},1,{version}\n.zero 13\n");
            }
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.s"), source).unwrap();
        let run = |tool, args: &[&str]| outside::run(std::process::Command::new(tool).args(args).current_dir(&folder));
        run("cc", &["-pie", "a.s"]);
        let map = run("llvm-xray-19", &["extract", "--symbolize", "a.out"]).0;
        assert!(map.lines().any(|line| line.contains("id: 2,") && line.contains("function-name: main")), "{map}");
        let names = Names::open(folder.path().join("a.out")).unwrap();
        let trace = import(&file(5, &[1, 2, 3].map(|id| function(id, 0, 1))), &names).unwrap();
        assert_eq!(trace.lines(), ["enter first", "enter main", "enter #3"]);
    }
}

#[test]
#[ignore = "needs the samples"]
fn the_samples_read_as_llvm_prints_them() {
    for name in ["v5-args-tail-custom", "v5-ring-overwritten", "v5-tsc-wrap"] {
        let path = outside::samples("xray").join(name);
        let yaml = std::fs::read_to_string(path.with_extension("expected.txt")).unwrap();
        let rows: Vec<_> = yaml.lines().filter(|line| line.starts_with("  - {")).collect();
        let get = |row: &str, key: &str| {
            let value = row.split_once(&format!(" {key}: ")).map_or("", |(_, rest)| rest);
            value.split(',').next().unwrap().trim_matches(['[', ']', ' ', '}']).to_owned()
        };
        let tick = |row: &str| get(row, "tsc").parse::<u64>().unwrap();
        let expected = rows.iter().map(|row| {
            let (id, kind) = (get(row, "func-id"), get(row, "kind"));
            let what = match kind.as_str() {
                "function-enter" => format!("enter #{id}"),
                "function-enter-arg" => format!("enter #{id}(arg0={})", get(row, "args")),
                "custom-event" => format!("event custom event(data={:?})", get(row, "data")),
                _ => format!("exit #{id}"),
            };
            let process = get(row, "process");
            format!("{process} {} {} {what} {}", get(row, "thread"), tick(row) - tick(rows[0]), kind.contains("tail"))
        });
        let bytes = std::fs::read(path.with_extension("xray")).unwrap();
        let trace = Trace::read(&mut Reader::new(Cursor::new(bytes)).unwrap()).unwrap();
        let supplied = |kind| matches!(kind, Kind::Cpu { .. } | Kind::Enter { start: Start::Unknown, .. });
        let found = trace.records.iter().filter(|record| !supplied(record.kind)).map(|record| {
            let tail = matches!(record.kind, Kind::Exit { outcome: Outcome::TailCall, .. });
            let (pid, tid) = (trace.catalog.process.pid, trace.catalog.thread(record.thread).tid);
            format!("{pid} {tid} {} {} {tail}", record.time.0, trace.describe(record))
        });
        assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{name}");
        assert_eq!(trace.catalog.damage(), []);
    }
}
