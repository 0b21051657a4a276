//! Real traces, against what babeltrace2 printed for them.

use std::fs;

use aftertrace::trace::{Catalog, Datum, Kind, Record};

use super::{file_names, import};
use crate::outside::samples;
use crate::traces::Trace;

/// A value as babeltrace2 prints it, except that an enum's number is left out.
fn printed(catalog: &Catalog, datum: Datum<'_>) -> String {
    let float = |number: f64| format!("{number:.5e}").parse::<f64>().unwrap().to_string();
    match datum {
        Datum::F32(number) => float(number.into()),
        Datum::F64(number) => float(number),
        Datum::Pointer(address) => format!("{address:#X}"),
        Datum::Str(text) => format!("\"{}\"", text.to_str().replace('?', "\\?").replace('\'', "\\'")),
        Datum::Variant(site, parts) => {
            let site = catalog.site(site);
            let number = parts.get(0).map_or(site.number.to_string(), |number| printed(catalog, number));
            format!("( \"{}\" : container = {number} )", site.name)
        }
        Datum::Array(items) => {
            let item = |((_, item), index)| format!(" [{index}] = {}", printed(catalog, item));
            format!("[{} ]", items.iter().zip(0..).map(item).collect::<Vec<_>>().join(","))
        }
        _ => datum.display(catalog).to_string(),
    }
}

fn assert_matches(trace: &Trace, record: Record<'_>, cpu: Option<u32>, line: &str) {
    let (catalog, thread) = (&trace.catalog, trace.catalog.thread(record.thread));
    let site = catalog.site(record.kind.site().unwrap());
    let field = |(slot, datum)| format!("{} = {}", site.field_name(slot), printed(catalog, datum));
    let fields = record.fields.iter().map(field).collect::<Vec<_>>().join(", ");
    let (name, payload) = match record.kind {
        Kind::Enter { .. } if fields.is_empty() => ("_fast:func_entry", format!("{{ addr = {:#X} }}", site.number)),
        Kind::Exit { .. } if line.ends_with("{ }") && site.number != 0 => ("_fast:func_exit", String::new()),
        Kind::Enter { .. } => ("func_entry", format!("{{ addr = {:#X}, {fields} }}", site.number)),
        Kind::Exit { .. } => ("func_exit", format!("{{ addr = {:#X}, ", site.number)),
        // The one variant among the samples is printed in braces of its own.
        _ => (&*site.name, format!("{{ {fields} }}").replace("var = \"Daniel Lavoie\"", "var = { \"Daniel Lavoie\" }")),
    };
    assert!(line.contains(&format!("{name}: ")) && line.contains(&payload), "{name}: {payload}\nis not in\n{line}");
    let time = catalog.process.started_unix_ns + record.time.0;
    let stamp = format!("[{}.{:09}]", time / 1_000_000_000, time % 1_000_000_000);
    assert!(if line.starts_with('[') { line.starts_with(&stamp) } else { site.untimed }, "{stamp} in {line}");
    let value = |key| line.split_once(key).map(|(_, rest)| rest.split([',', ' ']).next().unwrap().parse().unwrap());
    assert_eq!(value("cpu_id = "), cpu.map(u64::from));
    assert_eq!(value("vtid = ").unwrap_or(0), thread.tid);
    if line.contains("vtid = ") && line.contains("procname = ") {
        assert!(line.contains(&format!("procname = \"{}\"", thread.name)));
    }
}

#[test]
#[ignore = "needs the samples"]
fn every_sample_has_its_expected_values() {
    let root = samples("ctf");
    let names: Vec<_> = file_names(&root).into_iter().filter(|name| root.join(name).is_dir()).collect();
    assert!(names.len() >= 11);
    for name in names {
        let trace = import(root.join(&name));
        assert_eq!(trace.catalog.damage(), [], "{name}");
        let expected = fs::read_to_string(root.join(format!("{name}.expected.txt"))).unwrap();
        // A trace has one process: that of its first event.
        let first_pid = expected.split_once("vpid = ").map_or("0", |(_, rest)| rest.split([',', ' ']).next().unwrap());
        assert_eq!(trace.catalog.process.pid.to_string(), first_pid, "{name}");
        let (mut lines, mut cpus, mut lost) = (expected.lines(), Vec::new(), Vec::new());
        for record in trace.records.iter() {
            match record.kind {
                Kind::Cpu { cpu } => *record.thread.entry(&mut cpus) = Some(cpu),
                Kind::Lost { count, .. } => lost.push(count.to_string()),
                _ => assert_matches(&trace, record, *record.thread.entry(&mut cpus), lines.next().unwrap()),
            }
        }
        assert_eq!(lines.next(), None, "{name}");
        let warnings = fs::read_to_string(root.join(format!("{name}.warnings.txt"))).unwrap_or_default();
        assert_eq!(lost, warnings.lines().map(|line| line.split(' ').nth(3).unwrap()).collect::<Vec<_>>(), "{name}");
    }
}
