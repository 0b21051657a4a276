//! Cacheray's memory trace.

use aftertrace::formats::cacheray::{Reader, Writer};
use aftertrace::trace::{Access, Error, Field, Kind, Origin, Region, Site, SiteId, SiteKind, Start, Writer as _};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::traces::{HOSTILE_TEXT, Trace};
use crate::{generate, outside};

/// The trace file and its types file.
fn export(trace: &Trace) -> (Vec<u8>, String) {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes);
    trace.write(&mut writer);
    let types = writer.types(&trace.catalog);
    (bytes, types)
}

fn import(bytes: &[u8]) -> Result<Trace, Error> {
    Trace::read(&mut Reader::new(bytes))
}

fn access(address: u64, size: u32) -> Access {
    Access { address, size, atomic: false, unaligned: false }
}

fn annotate(site: SiteId, address: u64, count: u64) -> Kind {
    Kind::Annotate(Region { site, address, count, origin: Origin::Annotation, start: Start::Recorded })
}

fn layout(trace: &mut Trace, name: &str, size: u64, fields: &[(&str, u64, u64)]) -> SiteId {
    let mut site = Site::new(SiteKind::Type, name);
    site.number = size;
    for &(name, offset, size) in fields {
        let mut field = Field::new(name);
        (field.number, field.size, field.type_name) = (offset, size, format!("u{}", 8 * size));
        site.fields.push(field);
    }
    trace.catalog.add_site(site)
}

/// The memory records, with a line for each byte that is accessed.
fn carried(trace: &Trace) -> Vec<String> {
    let mut lines = Vec::new();
    for record in trace.records.iter() {
        let head = format!("{} {}", trace.catalog.thread(record.thread).number, record.kind.name());
        match record.kind {
            Kind::Read(Access { address, size, atomic, unaligned })
            | Kind::Write(Access { address, size, atomic, unaligned }) => {
                lines.extend(
                    (0..size).map(|at| format!("{head} {} {atomic} {unaligned}", address.wrapping_add(at.into()))),
                );
            }
            Kind::Annotate(Region { site, address, count, .. }) => {
                let Site { name, number, fields, .. } = trace.catalog.site(site);
                lines.push(format!("{head} {address} {count} {name} {number} {fields:?}"));
            }
            Kind::Release { address, .. } => lines.push(format!("{head} {address}")),
            _ => {}
        }
    }
    lines
}

proptest! {
    #![proptest_config(generate::config())]

    #[test]
    fn an_export_reads_back(steps in generate::steps()) {
        let trace = generate::build(&steps);
        let (bytes, types) = export(&trace);
        let back = Trace::read(&mut Reader::new(&*bytes).with_types(&types).unwrap()).unwrap();
        prop_assert_eq!(carried(&back), carried(&trace));
        prop_assert_eq!(back.catalog.damage(), []);
    }
}

#[test]
fn the_four_records_have_the_specified_bytes() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), layout(&mut trace, "T", 24, &[]));
    let read = Kind::Read(Access { atomic: true, ..access(0x1122, 8) });
    let write = Kind::Write(Access { unaligned: true, ..access(0x1123, 127) });
    for kind in [annotate(site, 0x1122, 4), read, write, Kind::Release { address: 0x1122, origin: Origin::Heap }] {
        trace.push(0, thread, kind, &[]);
    }
    let expected: [&[u8]; 4] = [
        b"\x02\x22\x11\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x18\0\0\0\x04\0\0\0\x01\0\0\0T",
        b"\x40\x22\x11\0\0\0\0\0\0\x08\x01\0\0\0\0\0\0\0",
        b"\x81\x23\x11\0\0\0\0\0\0\x7f\x01\0\0\0\0\0\0\0",
        b"\x03\x22\x11\0\0\0\0\0\0\x01\0\0\0\0\0\0\0",
    ];
    assert_eq!(export(&trace).0, expected.concat());
}

#[test]
fn a_large_access_is_split_where_cache_lines_meet() {
    let mut trace = Trace::new();
    let thread = trace.thread("main");
    trace.push(0, thread, Kind::Write(access(60, 128)), &[]);
    trace.push(0, thread, Kind::Write(access(1 << 20, 1 << 20)), &[]);
    let kinds: Vec<_> = import(&export(&trace).0).unwrap().records.iter().map(|record| record.kind).collect();
    assert_eq!(kinds[..3], [access(60, 4), access(64, 64), access(128, 60)].map(Kind::Write));
    assert!(kinds[3..].iter().copied().eq((1 << 14..1 << 15).map(|line| Kind::Write(access(64 * line, 64)))));
}

#[test]
fn the_types_file_is_there_after_a_flush_and_ends_where_the_type_does() {
    let mut trace = Trace::new();
    let thread = trace.thread("main");
    let site = layout(&mut trace, "app::Foo", 16, &[("flag", 8, 1), ("id", 0, 8)]);
    trace.push(0, thread, annotate(site, 4096, 2), &[]);
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(folder.path().join("t.cacheray")).unwrap();
    writer.write(&trace.catalog, &trace.records).unwrap();
    writer.flush(&trace.catalog).unwrap();
    let members = json!([
        {"id": 0, "memberName": "id", "name": "u64", "offset": 0, "size": 8},
        {"id": 1, "memberName": "flag", "name": "u8", "offset": 8, "size": 1},
        {"id": 2, "memberName": "(padding)", "name": "", "offset": 9, "size": 7},
    ]);
    let structs = json!([{"id": 1, "name": "app::Foo", "size": 16, "members": members}]);
    let types: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("t.cacheray.types.json")).unwrap()).unwrap();
    assert_eq!(types, json!({"version": 4, "typedefs": [], "unions": [], "structs": structs}));
    let back = Trace::read(&mut Reader::open(folder.path().join("t.cacheray")).unwrap()).unwrap();
    assert!(back.catalog.site(SiteId(1)).fields.iter().eq(trace.catalog.site(site).fields.iter().rev()));
}

#[test]
fn hostile_long_and_equal_names_each_find_their_own_fields() {
    let mut trace = Trace::new();
    let (thread, long) = (trace.thread("main"), "é".repeat(300));
    let names: Vec<&str> = HOSTILE_TEXT.iter().copied().chain([&*long, &long, "struct.A", "struct A"]).collect();
    for (size, name) in (1..).zip(&names) {
        let site = layout(&mut trace, name, size, &[(name, 0, size)]);
        trace.push(0, thread, annotate(site, 4096, 1), &[]);
    }
    let (bytes, types) = export(&trace);
    assert_eq!(serde_json::from_str::<Value>(&types).unwrap()["structs"].as_array().unwrap().len(), names.len());
    let back = Trace::read(&mut Reader::new(&*bytes).with_types(&types).unwrap()).unwrap();
    for (id, site) in trace.catalog.sites() {
        let found = back.catalog.site(id);
        assert!(found.name.len() < 256 && !found.name.contains(char::is_control));
        assert_eq!(found.fields, site.fields);
    }
}

#[test]
fn a_cut_or_a_changed_tag_costs_one_record() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), layout(&mut trace, "app::Foo", 8, &[]));
    let mut starts = vec![0];
    for address in (1..5).map(|n| 0x7ffd_7749_6db0 + 8 * n) {
        let release = Kind::Release { address, origin: Origin::Annotation };
        for kind in [annotate(site, address, 1), Kind::Read(access(address, 8)), release] {
            trace.push(0, thread, kind, &[]);
            starts.push(export(&trace).0.len());
        }
    }
    let mut bytes = export(&trace).0;
    for length in starts[1]..bytes.len() {
        let back = import(&bytes[..length]).unwrap();
        let whole = starts[1..].iter().filter(|&&end| end <= length).count();
        let lines: Vec<_> = back.lines().into_iter().filter(|line| !line.starts_with("lost")).collect();
        assert_eq!(lines, trace.lines()[..whole], "cut at {length}");
        assert_eq!(back.catalog.damage_count(), u64::from(!starts.contains(&length)));
    }
    for (index, &start) in starts[..12].iter().enumerate() {
        bytes[start] ^= 0x20;
        let (back, mut expected) = (import(&bytes).unwrap(), trace.lines());
        expected.splice(index..=index, (index > 0).then(|| "lost 0 damaged".to_owned()));
        assert_eq!((back.lines(), back.catalog.damage()[0].offset), (expected, start as u64));
        bytes[start] ^= 0x20;
    }
}

#[test]
fn hostile_input_is_an_error() {
    let error = import(&[&[2][..], &[0xff; 28]].concat()).err().unwrap().to_string();
    assert_eq!(error, "not a valid Cacheray trace at byte 0: a type's name claims more than 4096 bytes");
    let endless = Trace::read(&mut Reader::new(std::io::repeat(b'x'))).err().unwrap().to_string();
    assert_eq!(endless, "not a valid Cacheray trace at byte 0: a record has an unknown tag");
    let deep = Reader::new(std::io::empty()).with_types(&"[".repeat(100_000)).err().unwrap().to_string();
    assert_eq!(deep, "the types file is invalid: invalid type: sequence, expected u64 at line 1 column 1");
}

#[test]
fn a_bad_types_file_is_named_with_its_cause_and_costs_no_record() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread("main"), layout(&mut trace, "app::Foo", 8, &[("id", 0, 8)]));
    trace.push(0, thread, annotate(site, 4096, 1), &[]);
    let ((bytes, types), folder) = (export(&trace), tempfile::tempdir().unwrap());
    let (path, types_path) = (folder.path().join("t.cacheray"), folder.path().join("t.cacheray.types.json"));
    std::fs::write(&path, bytes).unwrap();
    let marked = format!("\u{feff}{types}");
    let mark = "starts with a byte order mark, which JSON does not allow: expected value at line 1 column 1";
    let cases: [(Vec<u8>, &str); 5] = [
        (marked.encode_utf16().flat_map(u16::to_le_bytes).collect(), mark),
        (marked.into(), mark),
        (r#"{"version": 4,"#.into(), "is invalid: EOF while parsing a value at line 1 column 14"),
        (r#"{"structs": [7]}"#.into(), "is invalid: invalid type: integer `7`, expected an object at line 1 column 14"),
        (r#"{"version": 3}"#.into(), "is not of version 4"),
    ];
    for (json, cause) in cases {
        std::fs::write(&types_path, json).unwrap();
        let back = Trace::read(&mut Reader::open(&path).unwrap()).unwrap();
        let problems: Vec<_> = back.catalog.damage().iter().map(|damage| damage.problem.clone()).collect();
        assert_eq!(problems, [format!("{}: the types file {cause}", types_path.display())]);
        assert_eq!(back.lines(), trace.lines());
    }
}

#[test]
#[ignore = "needs the samples"]
fn the_samples_read_as_the_simulator_logs_them_and_write_back_the_same() {
    let types = std::fs::read_to_string(outside::samples("cacheray").join("upstream-structs.dwarf.json")).unwrap();
    for name in ["flags", "rtta", "upstream-structs"] {
        let path = outside::samples("cacheray").join(name);
        let bytes = std::fs::read(path.with_extension("trace")).unwrap();
        let trace = Trace::read(&mut Reader::new(&*bytes).with_types(&types).unwrap()).unwrap();
        let found = trace.records.iter().map(|record| {
            let what = match record.kind {
                Kind::Read(Access { address, size, .. }) => format!("READ\tAddress: {address:#x}\tSIZE: {size}"),
                Kind::Write(Access { address, size, .. }) => format!("WRITE\tAddress: {address:#x}\tSIZE: {size}"),
                Kind::Annotate(Region { site, address, count, .. }) => {
                    let Site { name, number, fields, .. } = trace.catalog.site(site);
                    assert!(!fields.is_empty(), "{name}");
                    format!("RTTA_ADD\tAddress: {address:#x}\tELEMSIZE: {number}\tELEMCOUNT: {count}\tTYPENAME: {name}")
                }
                Kind::Release { address, .. } => format!("RTTA_REMOVE\tAddress: {address:#x}"),
                other => panic!("{other:?}"),
            };
            format!("CPU: {}\tEVENT: {what}", trace.catalog.thread(record.thread).number)
        });
        let log = std::fs::read_to_string(path.with_extension("expected.txt")).unwrap();
        let expected: Vec<_> = log.lines().map(|line| line.split("\tTag").next().unwrap()).collect();
        assert_eq!(found.collect::<Vec<_>>(), expected);
        assert_eq!(export(&trace).0, bytes);
    }
}
