//! Our files in `llvm-xray`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use aftertrace::formats::xray::Writer;
use aftertrace::trace::{Batch, Datum, Kind, LossCause, Reader as _, SiteKind, Writer as _};

use super::{busy, in_version};
use crate::traces::{HOSTILE_TEXT, Trace};
use crate::{generate, outside};

/// One version of the tool, and a trace for it.
struct Llvm<'a>(&'a str, &'a Path);

impl Llvm<'_> {
    fn run(&self, arguments: &str) -> String {
        let names = format!("--instr_map={}.names", self.1.display());
        let (stdout, stderr) = outside::run(Command::new(self.0).args(arguments.split(' ')).arg(names).arg(self.1));
        assert_eq!(stderr, "");
        stdout
    }

    /// Each function's count of calls, and the shortest in nanoseconds.
    fn account(&self) -> BTreeMap<String, (u64, u64)> {
        let row = |line: &str| {
            let cells: Vec<_> = line.splitn(10, ',').collect();
            let shortest = (cells[2].parse::<f64>().unwrap() * 1e9).round() as u64;
            (cells[9].trim_matches('"').to_owned(), (cells[1].parse().unwrap(), shortest))
        };
        self.run("account --format=csv").lines().skip(1).map(row).collect()
    }
}

/// Writes `trace` in both versions with a flush after every batch, and has both tools look at it.
fn check(trace: &Trace, look: impl Fn(Llvm<'_>)) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.xray");
    for version in [1, 5] {
        let mut writer = in_version(version, Writer::create(&path).unwrap());
        let (mut reader, mut batch) = (trace.reader(), Batch::new());
        writer.flush(&trace.catalog).unwrap();
        while reader.read(&mut batch).unwrap() {
            writer.write(&trace.catalog, &batch).unwrap();
            writer.flush(&trace.catalog).unwrap();
        }
        ["llvm-xray-14", "llvm-xray-19"].into_iter().for_each(|tool| look(Llvm(tool, &path)));
    }
}

#[test]
#[ignore = "needs llvm-xray-14 and llvm-xray-19"]
fn a_long_stream_of_four_threads_has_exact_counts() {
    check(&busy(1000), |llvm| {
        assert_eq!(llvm.account(), [("inner".into(), (8000, 1000)), ("outer".into(), (4000, 5000))].into());
        let stacks = llvm.run("stack --all-stacks --stack-format=flame --aggregation-type=time");
        assert_eq!(stacks.lines().filter(|line| line.ends_with(";main;outer;inner; 2000000")).count(), 4, "{stacks}");
        assert!(llvm.run("stack").contains("inner"));
        assert!(llvm.run("convert -f yaml --symbolize").contains("function: outer, args: [ 4000 ]"));
    });
}

#[test]
#[ignore = "needs llvm-xray-14 and llvm-xray-19"]
fn a_wrapped_ring_counts_only_the_calls_that_were_timed() {
    let mut trace = Trace::new();
    let site = trace.site(SiteKind::Function, "work", &[]);
    for time in [1 << 33, 1 << 34, 1 << 35] {
        let thread = trace.thread("worker");
        trace.push(time, thread, Kind::Lost { count: 9, cause: LossCause::Overwritten }, &[]);
        trace.exit(time, thread, site);
        trace.enter(time + 10, thread, site, &[]);
        trace.exit(time + 60, thread, site);
        trace.enter(time + 70, thread, site, &[]);
    }
    check(&trace, |llvm| {
        assert_eq!(llvm.account(), [("work".into(), (3, 50))].into());
        assert!(llvm.run("stack").contains("work"));
        assert_eq!(llvm.run("convert -f yaml").matches("count=9").count(), 3);
    });
}

#[test]
#[ignore = "needs llvm-xray-14 and llvm-xray-19"]
fn hostile_text_stays_text() {
    let mut trace = Trace::new();
    for (time, text) in (0..).zip(HOSTILE_TEXT) {
        let (thread, site) = (trace.thread(text), trace.site(SiteKind::Function, text, &[text]));
        trace.enter(time, thread, site, &[Datum::Str((*text).into())]);
        trace.exit(time + 1, thread, site);
    }
    check(&trace, |llvm| {
        let calls = llvm.account();
        assert_eq!(calls.len(), HOSTILE_TEXT.len());
        for name in ["quote'd", "back/slash/", "nul inside", "semi,colon, comma", "naïve 日本語 🦀", "<unnamed>"]
        {
            assert_eq!(calls.get(name), Some(&(1, 1)), "{name}");
        }
        let json: serde_json::Value = serde_json::from_str(&llvm.run("convert -f trace_event --symbolize")).unwrap();
        assert_eq!(json["traceEvents"].as_array().unwrap().len(), 2 * HOSTILE_TEXT.len());
    });
}

#[test]
#[ignore = "needs llvm-xray-14 and llvm-xray-19"]
fn every_kind_of_record_and_no_record_are_accepted() {
    let step = |n: u64| {
        let seed = n.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((seed >> 40) as u8, (seed >> 50) as u8 % 3, 1 << (seed >> 20 & 31) << 2, seed)
    };
    for trace in [generate::build(&(0..3000).map(step).collect::<Vec<_>>()), Trace::new()] {
        let closed = trace.records.iter().map(|record| match record.kind {
            Kind::Exit { above, .. } | Kind::Suspend { above, .. } => 1 + u64::from(above),
            _ => 0,
        });
        let closed: u64 = closed.sum();
        check(&trace, |llvm| assert_eq!(llvm.account().values().map(|row| row.0).sum::<u64>(), closed));
    }
}
