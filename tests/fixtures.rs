//! Files of every released format version still read whole. They are frozen: never regenerate one.

#[path = "support/traces.rs"]
mod traces;

use std::fmt::Write;
use std::path::Path;

use traces::Trace;

/// All that the trace says. Long lines are shortened.
fn transcript(trace: &Trace) -> String {
    let (catalog, process, ending) = (&trace.catalog, &trace.catalog.process, &trace.catalog.ending);
    let mut text = format!("{} {} {} {}\n", process.program, process.pid, process.started_unix_ns, process.filter);
    writeln!(text, "{:?} at {:?}; damage: {}", ending.cause, ending.time, catalog.damage_count()).unwrap();
    for (id, site) in catalog.sites() {
        let fields: Vec<_> = site.fields.iter().map(|field| (&field.name, field.number, field.size)).collect();
        writeln!(text, "site {} {:?} {} {}:{} {fields:?}", id.0, site.kind, site.name, site.file, site.line).unwrap();
    }
    for record in trace.records.iter() {
        let (thread, line) = (catalog.thread(record.thread), trace.describe(record));
        let start: String = line.chars().take(170).collect();
        writeln!(
            text,
            "{} {} {} {:?} {start} [{}]",
            record.time.0,
            thread.number,
            thread.name,
            record.kind,
            line.len()
        )
        .unwrap();
    }
    text.replace(&"x".repeat(140), "x..")
}

#[test]
fn version_1_reads_as_it_did() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1");
    for name in ["crash.aftertrace", "stream.aftertrace", "killed.live"] {
        let trace = Trace::read(&mut *aftertrace::formats::open(folder.join(name)).unwrap()).unwrap();
        let expected = std::fs::read_to_string(folder.join(format!("{name}.txt"))).unwrap();
        assert_eq!(transcript(&trace).lines().collect::<Vec<_>>(), expected.lines().collect::<Vec<_>>(), "{name}");
    }
}
