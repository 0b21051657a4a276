//! Decoding the native format, and writing each binary one.

mod workload;

use std::path::Path;
use std::time::{Duration, Instant};

use aftertrace::formats::{Destination, Format, Output};
use aftertrace::trace::{Access, Batch, Catalog, Kind, Reader, Record};

use self::workload::Workload;
use crate::measure::{Target, count_records, report};

const CALLS: u64 = 1_000_000;
const RECORDS: u64 = 2 * CALLS;
const ROUNDS: usize = 5;

pub fn run() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    for (name, threads) in [("decoding native, one thread", 1), ("decoding native, four threads interleaved", 4)] {
        let path = folder.path().join("decoded.aftertrace");
        Workload::new(CALLS, threads).save(Format::Native, &path);
        report_rate(name, 30.0, || assert_eq!(count_records(&path), (RECORDS, 0)));
    }
    let (mut workload, mut calls, mut batch) = (Workload::new(CALLS, 4), Vec::new(), Batch::new());
    while workload.read(&mut batch).expect("it cannot fail") {
        calls.push(batch.clone());
    }
    let accesses: Vec<_> = calls.iter().map(as_accesses).collect();
    for &format in Format::ALL.iter().filter(|&&format| format != Format::Chrome) {
        if format != Format::Native && !cfg!(feature = "formats") {
            continue;
        }
        let path = folder.path().join(format.name()).with_extension(format.extension());
        let batches = if format == Format::Cacheray { &accesses } else { &calls };
        report_rate(&format!("writing {format}"), 5.0, || write(format, &path, workload.catalog(), batches));
        match format {
            Format::Perfetto => assert!(path.metadata().expect("the file is there").len() > 8 * RECORDS),
            // A call reads back as a span that is resumed once.
            Format::Heph | Format::HephPlain => assert_eq!(count_records(&path), (2 * RECORDS, 0)),
            _ => assert_eq!(count_records(&path), (RECORDS, 0), "{format} lacks records"),
        }
    }
}

/// Reports the best round of `work`, which handles [`RECORDS`] records.
fn report_rate(name: &str, least: f64, mut work: impl FnMut()) {
    let round = |_| {
        let start = Instant::now();
        work();
        start.elapsed()
    };
    let best = (0..ROUNDS).map(round).min().unwrap_or(Duration::MAX);
    report(name, RECORDS as f64 / 1e6 / best.as_secs_f64(), "million records/s", Target::AtLeast(least));
}

fn write(format: Format, path: &Path, catalog: &Catalog, batches: &[Batch]) {
    let output = Output { format, destination: Destination::Path(path.into()) };
    let mut writer = output.create().expect("the file can be created");
    batches.iter().for_each(|batch| writer.write(catalog, batch).expect("the file can be written"));
    writer.finish(catalog).expect("the file can be finished");
}

/// As many reads of memory, for the format that carries nothing else.
fn as_accesses(calls: &Batch) -> Batch {
    let mut accesses = Batch::new();
    for Record { time, thread, .. } in calls.iter() {
        let access = Access { address: 8 * time.0, size: 8, atomic: false, unaligned: false };
        accesses.push(Record::new(time, thread, Kind::Read(access)));
    }
    accesses
}
