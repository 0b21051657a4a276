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

/// What the calling thread records during `work`.
pub fn capture(work: impl FnOnce()) -> Trace {
    between_marks(work, false)
}

/// What all threads record during `work`, those of other tests among them.
pub fn capture_all(work: impl FnOnce()) -> Trace {
    between_marks(work, true)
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
