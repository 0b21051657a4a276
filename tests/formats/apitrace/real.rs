//! The real `apitrace` on our files, and our reader on its files.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use aftertrace::formats::apitrace::{Reader, Writer};
use aftertrace::trace::{Catalog, Datum, FieldsBuf, Kind, SiteId, ThreadId};
use tempfile::NamedTempFile;

use super::carried;
use crate::perfetto::scenes;
use crate::traces::Trace;
use crate::{generate, outside};

fn saved(trace: &Trace) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    trace.write(&mut Writer::create(&file).unwrap());
    file
}

fn open(path: impl AsRef<Path>) -> Trace {
    Trace::read(&mut Reader::open(path).unwrap()).unwrap()
}

fn dump(file: &NamedTempFile) -> String {
    let options = ["dump", "-v", "--color=never", "--thread-ids=yes"];
    let (dump, warnings) = outside::run(Command::new("apitrace").args(options).arg(file.path()));
    assert_eq!(warnings, "");
    dump
}

/// The dump's calls without their numbers, leaving out the fake calls that describe things.
fn calls(dump: &str) -> Vec<&str> {
    let calls = dump.lines().filter(|line| line.starts_with(char::is_numeric) && !line.ends_with("// fake"));
    calls.map(|line| line.split_once(' ').unwrap().1).collect()
}

#[test]
#[ignore = "needs apitrace"]
fn dump_shows_a_crash() {
    let dump = dump(&saved(&scenes::crash()));
    let expected = [
        r#"@2 shop::parse(@start = {1000, "unknown"}, @end = 1000)"#,
        r#"@1 cache miss(key = "tea", @parent = 7, @time = 3001)"#,
        r#"@1 shop::price(item = {name = "tea", sizes = {-2, 0.5}}, error = ?, @start = 2500, @end = 4000) = 250"#,
        "@1 shop::checkout(@poll = 7, @start = 2000, @end = 5000)",
        r#"@1 shop::pay(@span = 8, @parent = 7, @start = 4500, @end = {7500, "cancelled", 2})"#,
        r#"@1 shop::main(port = 8080, @start = {0, "restored"}, @end = ?) // incomplete"#,
        "@1 shop::checkout(id = 17, @span = 7, @parent = NULL, @start = 2000, @end = ?) // incomplete",
        "@2 shop::checkout(@poll = 7, @start = 7000, @end = ?) // incomplete",
        "@2 shop::price(item = 18446744073709551615, error = ?, @start = 8000, @end = ?) // incomplete",
    ];
    assert_eq!(calls(&dump), expected);
    for part in [
        "// process.name = \"shop\"",
        "= 250\nBacktrace:\n?: shop::checkout\nshop: shop::main: src/main.rs:12\n",
        r#"@2 aftertrace::thread(tid = 1002, name = "worker") // fake"#,
        r#"@2 aftertrace::lost(count = 40, cause = "overwritten", time = 1000) // fake"#,
        r#"ending(cause = "panic", code = NULL, detail = NULL, time = 9000, thread = 2, message = "no price""#,
    ] {
        assert!(dump.contains(part), "no {part} in\n{dump}");
    }
}

#[test]
#[ignore = "needs apitrace"]
fn dump_shows_every_value() {
    let expected = "@1 values(a = NULL, b = 18446744073709551615, c = -9223372036854775808, \
        d = \"340282366920938463463374607431768211455\", e = 1.5, f = nan, g = \"\\\\u{e9}\", h = \"10.0.0.1\", \
        i = blob(2), j = 0xbeef, k = \"3us\", l = {}, m = {0 = 1}, n = {Some = 1}, o = Open, \
        p = {@variant = Paid, 0 = 1}, q = READ | WRITE | 0x4, r = \"...\", @parent = NULL, @time = 5)";
    assert_eq!(calls(&dump(&saved(&scenes::every_value()))), [expected]);
}

#[test]
#[ignore = "needs apitrace"]
fn dump_shows_hostile_text_whole_and_harmless() {
    let dump = dump(&saved(&scenes::hostile()));
    assert!(!dump.contains(|c: char| c.is_control() && c != '\n'));
    let calls = calls(&dump);
    assert_eq!(calls.len(), 12);
    assert_eq!(
        calls[2],
        r#"@3 nul\u{0}inside(text = "nul\\u{0}inside", nul\u{0}inside = true, @start = 20, @end = 25)"#
    );
    assert!(calls[6].starts_with(r#"@7 naïve 日本語 🦀(text = "na\\u{ef}ve \\u{65e5}"#), "{}", calls[6]);
    assert_eq!(calls[11], r#"@c ?(text = "", ? = true, @start = 110, @end = 115)"#);
}

#[test]
#[ignore = "needs apitrace"]
fn dump_reads_a_long_stream_and_one_that_is_still_open() {
    let step = |n| format!("@1 shop::step(n = {n}, @start = {}, @end = {})", n * 100, n * 100 + 60);
    assert!(calls(&dump(&saved(&scenes::long(100_000)))).into_iter().eq((0..100_000).map(step)));
    let file = NamedTempFile::new().unwrap();
    scenes::stream(&scenes::long(3), &mut Writer::create(&file).unwrap(), |count| {
        assert_eq!(calls(&dump(&file)).len(), count.div_ceil(2));
    });
}

#[test]
#[ignore = "needs apitrace"]
fn dump_has_every_call_of_a_random_trace_and_repack_keeps_them() {
    let mixed = |n: u64| n.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let steps: Vec<_> = (0..3000).map(|n| ((mixed(n) >> 40) as u8, (n % 3) as u8, n, mixed(n))).collect();
    let (trace, repacked) = (generate::build(&steps), NamedTempFile::new().unwrap());
    let opens = |name| matches!(name, "enter" | "resume" | "begin" | "event" | "update");
    let file = saved(&trace);
    assert_eq!(calls(&dump(&file)).len(), trace.records.iter().filter(|record| opens(record.kind.name())).count());
    outside::run(Command::new("apitrace").args(["repack", "-z"]).args([file.path(), repacked.path()]));
    assert_eq!(carried(&open(&repacked)), carried(&trace));
}

#[test]
#[ignore = "needs apitrace"]
fn a_trimmed_export_reads_without_its_descriptions() {
    let (file, trimmed) = (saved(&scenes::long(3)), NamedTempFile::new().unwrap());
    outside::run(Command::new("apitrace").args(["trim", "--calls=3", "-o"]).args([trimmed.path(), file.path()]));
    let trace = open(&trimmed);
    assert_eq!(trace.lines(), ["enter shop::step(n=1)", "exit shop::step"]);
    assert_eq!(trace.records.iter().map(|record| record.time.0).collect::<Vec<_>>(), [100, 160]);
}

/// A value as `apitrace dump` prints it.
fn printed(catalog: &Catalog, datum: Datum<'_>) -> String {
    let character = |&byte: &u8| match (byte, byte >> 3 & 7) {
        (b'"' | b'\\', _) => format!("\\{}", char::from(byte)),
        (b' '..=b'~' | b'\t', _) => char::from(byte).into(),
        (b'\n', _) => "\\n".into(),
        // apitrace prints the middle octal digit in place of the first.
        (_, 0) => format!("\\{}", byte & 7),
        (_, middle) => format!("\\{middle}{middle}{}", byte & 7),
    };
    match datum {
        Datum::Null => "NULL".into(),
        Datum::F32(number) => number.to_string(),
        Datum::F64(number) => number.to_string(),
        Datum::Str(text) => format!("\"{}\"", text.bytes.iter().map(character).collect::<String>()),
        Datum::Bytes(blob) => format!("blob({})", blob.bytes.len()),
        Datum::Flags(_, 0) => "0x0".into(),
        Datum::Array(items) => match &items.iter().map(|(_, item)| printed(catalog, item)).collect::<Vec<_>>()[..] {
            [only] => format!("&{only}"),
            items => format!("{{{}}}", items.join(", ")),
        },
        Datum::Struct(shape, members) => {
            let member =
                |(slot, value)| format!("{} = {}", catalog.site(shape).field_name(slot), printed(catalog, value));
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
        _ => datum.display(catalog).to_string(),
    }
}

/// Another program's calls as `apitrace dump` prints them: as they end, and then those that never did.
fn as_dumped(trace: &Trace) -> Vec<String> {
    let catalog = &trace.catalog;
    let line = |(number, thread, site, values): (u64, ThreadId, SiteId, FieldsBuf), note: &str| {
        let site = catalog.site(site);
        let value = |slot: usize| values.as_fields().get(slot as u16).map(|value| printed(catalog, value));
        let returned = site.fields.iter().position(|field| field.name == "return").unwrap();
        let argument = |slot: usize| format!("{} = {}", site.fields[slot].name, value(slot).unwrap_or("?".into()));
        let arguments = (0..returned).map(argument).collect::<Vec<_>>().join(", ");
        let result = value(returned).map_or(String::new(), |result| format!(" = {result}"));
        let fake = if value(returned + 2).is_some() { " // fake" } else { "" };
        format!("{number} @{:x} {}({arguments}){result}{fake}{note}", catalog.thread(thread).number, site.name)
    };
    let (mut stacks, mut lines, mut numbers) = (HashMap::<_, Vec<_>>::new(), Vec::new(), 0..);
    for record in trace.records.iter() {
        let stack = stacks.entry(record.thread).or_default();
        match record.kind {
            Kind::Enter { site, .. } => {
                stack.push((numbers.next().unwrap(), record.thread, site, FieldsBuf::from(record.fields)));
            }
            Kind::Exit { above, .. } => {
                let mut call = stack.remove(stack.len() - 1 - above as usize);
                call.3.update(record.fields);
                lines.push(line(call, ""));
            }
            other => panic!("{other:?}"),
        }
    }
    let mut open: Vec<_> = stacks.into_values().flatten().collect();
    open.sort_by_key(|call| call.0);
    lines.extend(open.into_iter().map(|call| line(call, " // incomplete")));
    lines
}

#[test]
#[ignore = "needs the samples"]
fn every_sample_reads_as_apitrace_dumps_it() {
    for name in ["zlib-no-eof", "incomplete-call", "glthreads", "glxsimple", "tri", "tri_glsl", "egl-v6"] {
        let path = outside::samples("apitrace").join(name);
        let (trace, dump) = (open(path.with_extension("trace")), std::fs::read(path.with_extension("expected.txt")));
        let dump = String::from_utf8(dump.unwrap()).unwrap();
        let expected: Vec<_> = dump.lines().filter(|line| line.starts_with(char::is_numeric)).collect();
        let mut lines = as_dumped(&trace);
        // This one was dumped without its thousands of queries.
        if name == "tri_glsl" {
            lines.retain(|line| expected.iter().any(|kept| kept.split(' ').next() == line.split(' ').next()));
        }
        lines.iter().zip(&expected).for_each(|(line, expected)| assert_eq!(line, expected, "{name}"));
        assert_eq!(lines.len(), expected.len(), "{name}");
        assert_eq!(trace.catalog.damage_count(), u64::from(name == "zlib-no-eof"), "{name}");
        assert_eq!(trace.catalog.process.program, if name == "egl-v6" { "/mnt/egldemo" } else { "" });
    }
}
