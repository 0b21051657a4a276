//! Traces held in memory, to feed writers and to compare what readers give back.
#![allow(dead_code, reason = "each test binary uses a part")]

use aftertrace::trace::{
    Batch, Catalog, Datum, Error, FieldsBuf, Kind, Nanos, Omissions, Outcome, Reader, Record, Site, SiteId, SiteKind,
    Start, Thread, ThreadId, Writer,
};
use aftertrace_core::trace::Assembler;

/// Text that has broken other tracers' outputs.
pub const HOSTILE_TEXT: &[&str] = &[
    "quote\"d",
    "back\\slash\\",
    "nul\0inside",
    "line\nbreak\r\ttab\u{1}",
    "\u{1b}[31mred\u{1b}]0;title\u{7}",
    "</script><b>&amp;",
    "naïve 日本語 🦀",
    "semi;colon, comma",
    "=cmd|' /C calc'!A0",
    "*/ struct { event } /*",
    "<T as Trait>::f",
    "",
];

/// A whole trace.
#[derive(Default)]
pub struct Trace {
    pub catalog: Catalog,
    pub records: Batch,
    assembler: Assembler,
}

impl Trace {
    /// An empty trace of a process named `shop`.
    pub fn new() -> Trace {
        let mut trace = Trace::default();
        trace.catalog.process.program = "shop".into();
        trace.catalog.process.pid = 4242;
        trace.catalog.process.started_unix_ns = 1_700_000_000_000_000_000;
        trace
    }

    /// All that `reader` has.
    pub fn read(reader: &mut dyn Reader) -> Result<Trace, Error> {
        let (mut trace, mut batch) = (Trace::default(), Batch::new());
        while reader.read(&mut batch)? {
            batch.iter().for_each(|record| trace.records.push(record));
        }
        trace.catalog = reader.catalog().clone();
        Ok(trace)
    }

    /// Writes it all, and finishes `writer`.
    pub fn write(&self, writer: &mut dyn Writer) -> Omissions {
        aftertrace::trace::copy(&mut self.reader(), writer).expect("the writer takes the trace")
    }

    /// A reader that gives a few records at a time, so that consumers meet batch boundaries.
    pub fn reader(&self) -> impl Reader {
        Replay { catalog: &self.catalog, records: self.records.iter() }
    }

    /// Adds a thread; the n-th has number n and tid 1000 + n, from 1.
    pub fn thread(&mut self, name: &str) -> ThreadId {
        let number = self.catalog.threads().len() as u64 + 1;
        self.catalog.add_thread(Thread::new(number, 1000 + number, name))
    }

    pub fn site(&mut self, kind: SiteKind, name: &str, fields: &[&str]) -> SiteId {
        self.catalog.add_site(Site::new(kind, name).with_fields(fields.iter().copied()))
    }

    /// Adds a record with `values` in slots 0, 1 and so on. Add records in time order.
    pub fn push(&mut self, time: u64, thread: ThreadId, kind: Kind, values: &[Datum<'_>]) {
        self.push_fields(time, thread, kind, &values.iter().copied().collect());
    }

    pub fn push_fields(&mut self, time: u64, thread: ThreadId, kind: Kind, fields: &FieldsBuf) {
        self.assembler.push(&mut self.records, Record { time: Nanos(time), thread, kind, fields: fields.as_fields() });
    }

    pub fn enter(&mut self, time: u64, thread: ThreadId, site: SiteId, arguments: &[Datum<'_>]) {
        self.push(time, thread, Kind::Enter { site, start: Start::Recorded }, arguments);
    }

    pub fn exit(&mut self, time: u64, thread: ThreadId, site: SiteId) {
        self.push(time, thread, Kind::Exit { site, outcome: Outcome::Returned, above: 0 }, &[]);
    }

    /// A record's kind, name and values, such as `enter shop::add(id=7)` or `lost 3 overwritten`.
    pub fn describe(&self, record: Record<'_>) -> String {
        let kind = record.kind.name();
        match (record.kind, record.kind.site()) {
            (Kind::Lost { count, cause }, _) => format!("lost {count} {}", cause.name()),
            (_, None) => format!("{:?}", record.kind),
            (_, Some(site)) if record.fields.is_empty() => format!("{kind} {}", self.catalog.site(site).name),
            (_, Some(site)) => {
                format!("{kind} {}({})", self.catalog.site(site).name, record.fields.display(&self.catalog, site))
            }
        }
    }

    /// Every record described, but for changes of processor.
    pub fn lines(&self) -> Vec<String> {
        let records = self.records.iter().filter(|record| !matches!(record.kind, Kind::Cpu { .. }));
        records.map(|record| self.describe(record)).collect()
    }
}

struct Replay<'a, I> {
    catalog: &'a Catalog,
    records: I,
}

impl<'a, I: Iterator<Item = Record<'a>>> Reader for Replay<'a, I> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        self.records.by_ref().take(61).for_each(|record| batch.push(record));
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        self.catalog
    }
}
