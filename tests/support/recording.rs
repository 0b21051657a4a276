//! Recording inside a test's own process, where tests run side by side.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex, Once};

use aftertrace::trace::{Batch, Catalog, Datum, Kind, Omissions, Record, Writer};
use aftertrace::{Builder, WhenFull};

use crate::traces::Trace;

const MARK: &str = "capture mark";
static STREAMED: LazyLock<Mutex<Trace>> = LazyLock::new(Mutex::default);

struct Collector;

impl Writer for Collector {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        let mut streamed = STREAMED.lock().unwrap();
        streamed.catalog = catalog.clone();
        batch.iter().for_each(|record| streamed.records.push(record));
        Ok(())
    }

    fn flush(&mut self, _: &Catalog) -> io::Result<()> {
        Ok(())
    }

    fn finish(&mut self, _: &Catalog) -> io::Result<Omissions> {
        Ok(Omissions::default())
    }
}

/// Starts this process's recording, at every level, unless it has started.
pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let builder = Builder::new().filter("trace").writer(Collector).when_full(WhenFull::Wait);
        // Tests panic on purpose, and the user's own dumps are no place for what a failing one leaves.
        let builder = builder.dump_on_panic(false).dump_dir(concat!(env!("CARGO_TARGET_TMPDIR"), "/dumps"));
        builder.try_init().expect("recording starts");
    });
}

/// What the calling thread records during `work`, but for the records about wakers.
pub fn capture(work: impl FnOnce()) -> Trace {
    without_wakers(between_marks(work, false))
}

pub fn capture_with_wakers(work: impl FnOnce()) -> Trace {
    between_marks(work, false)
}

/// Most tests poll their futures by hand, with no waker.
fn without_wakers(mut trace: Trace) -> Trace {
    let all = std::mem::take(&mut trace.records);
    let is_about_waker = |record: &Record<'_>| {
        matches!(record.kind, Kind::Wake { .. })
            || record.kind.site().is_some_and(|site| trace.catalog.site(site).target == "aftertrace::waker")
    };
    all.iter().filter(|record| !is_about_waker(record)).for_each(|record| trace.records.push(record));
    trace
}

/// What all threads record during `work`, those of other tests among them.
pub fn capture_all(work: impl FnOnce()) -> Trace {
    without_wakers(between_marks(work, true))
}

/// All that the process has recorded, described.
pub fn all_lines() -> Vec<String> {
    aftertrace::flush().expect("the collector takes everything");
    STREAMED.lock().unwrap().lines()
}

fn between_marks(work: impl FnOnce(), all_threads: bool) -> Trace {
    static CAPTURES: AtomicU64 = AtomicU64::new(0);
    start();
    let number = CAPTURES.fetch_add(1, Ordering::Relaxed);
    let mark = || aftertrace::event!("capture mark", number);
    mark();
    work();
    mark();
    aftertrace::flush().expect("the collector takes everything");

    let streamed = STREAMED.lock().unwrap();
    let mut trace = Trace::default();
    trace.catalog = streamed.catalog.clone();
    let is_mark = |record: &Record<'_>| record.kind.site().is_some_and(|site| streamed.catalog.site(site).name == MARK);
    let is_ours = |record: &Record<'_>| is_mark(record) && record.fields.get(0) == Some(Datum::Uint(number));
    let mut records = streamed.records.iter();
    let thread = records.find(is_ours).expect("the first mark was recorded").thread;
    let wanted = |record: &Record<'_>| !is_mark(record) && !matches!(record.kind, Kind::Cpu { .. });
    for record in records.take_while(|record| !is_ours(record)).filter(wanted) {
        if all_threads || record.thread == thread {
            trace.records.push(record);
        }
    }
    trace
}
