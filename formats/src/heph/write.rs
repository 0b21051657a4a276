//! Writing each call and span as one event, when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{
    self, Batch, Catalog, Datum, Fields, FieldsBuf, Kind, LossCause, Nanos, Omissions, Outcome, Record, SiteId, SpanId,
    Start, ThreadId, Tracker,
};

use super::encode::{Encoder, Head, epoch_packet};
use super::network::{Protocol, Sender};
use super::packet::{COUNTER_BEHIND, ours};

/// Packets are put out when there is this much of them.
const CHUNK: usize = 256 << 10;
/// The stream of `@process`, in a trace that has no thread yet.
const NO_STREAM: u32 = u32::MAX;

/// Writes Heph traces, to a stream or to the network.
///
/// A call or span is written when it ends, so one that is still open is missing until
/// [`finish`](trace::Writer::finish) writes it as unfinished.
#[derive(Debug)]
pub struct Writer<W> {
    sink: Sink<W>,
    started: bool,
    now: Nanos,
    open: Tracker<Frame, Work>,
    /// Memory for the values of calls and spans to come.
    spare_values: Vec<Vec<u8>>,
    events: Events,
    polls: u64,
    links: u64,
    memory_records: u64,
    processors: u64,
}

#[derive(Debug)]
enum Sink<W> {
    Stream(W),
    Network(Sender),
}

/// A call or span that has begun.
#[derive(Debug)]
struct Work {
    site: SiteId,
    thread: ThreadId,
    since: Nanos,
    start: Start,
    /// The outermost span around it, or 0.
    task: u64,
    values: Vec<u8>,
}

#[derive(Debug)]
enum Frame {
    Call(Work),
    Poll { task: u64 },
}

#[derive(Clone, Copy, Debug)]
struct Stream {
    id: u32,
    counter: u32,
}

/// Makes the packets, and counts them by stream.
#[derive(Debug, Default)]
struct Events {
    encoder: Encoder,
    streams: Vec<Option<Stream>>,
}

impl Writer<File> {
    /// Creates the trace at `path`.
    ///
    /// # Errors
    /// When it cannot be created.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Writer<File>> {
        files::create(path.as_ref()).map(Writer::new)
    }
}

impl Writer<io::Sink> {
    /// Sends to `HOST:PORT` over TCP, connecting in the background and again whenever the connection is lost.
    ///
    /// No call waits for the receiver longer than 50 ms, but for half a second at the end. Up to 4 MiB of packets wait
    /// for it; later ones are dropped and counted, and their streams' counters show the gap.
    ///
    /// # Errors
    /// When `address` is not of that form.
    pub fn tcp(address: &str) -> io::Result<Writer<io::Sink>> {
        Sender::new(Protocol::Tcp, address).map(|sender| Writer::with_sink(Sink::Network(sender)))
    }

    /// As [`tcp`](Self::tcp), with a datagram for each packet. The epoch is repeated every second.
    ///
    /// # Errors
    /// When `address` is not `HOST:PORT`.
    pub fn udp(address: &str) -> io::Result<Writer<io::Sink>> {
        Sender::new(Protocol::Udp, address).map(|sender| Writer::with_sink(Sink::Network(sender)))
    }
}

impl<W: Write> Writer<W> {
    /// Writes to `stream`.
    pub fn new(stream: W) -> Writer<W> {
        Writer::with_sink(Sink::Stream(stream))
    }

    /// The same writer, keeping within what Heph's converter can take: packets of up to 128 bytes, no arrays, no NaN
    /// or infinity, and no text that JSON would escape. Call it before writing.
    #[must_use]
    pub fn plain(mut self) -> Writer<W> {
        self.events.encoder.plain = true;
        self
    }

    fn with_sink(sink: Sink<W>) -> Writer<W> {
        Writer {
            sink,
            started: false,
            now: Nanos(0),
            open: Tracker::default(),
            spare_values: Vec::new(),
            events: Events::default(),
            polls: 0,
            links: 0,
            memory_records: 0,
            processors: 0,
        }
    }

    fn start(&mut self, catalog: &Catalog) {
        if std::mem::replace(&mut self.started, true) {
            return;
        }
        let epoch = epoch_packet(catalog.process.started_unix_ns);
        match &mut self.sink {
            Sink::Stream(_) => self.events.encoder.out = epoch,
            Sink::Network(sender) => sender.epoch = epoch,
        }
        self.events.process(catalog);
    }

    #[inline]
    fn take(&mut self, catalog: &Catalog, record: Record<'_>) {
        let Record { time, thread, kind, fields } = record;
        self.now = time;
        let top = self.open.stack(thread).last();
        let current_task = top.map_or(0, |(Frame::Call(Work { task, .. }) | Frame::Poll { task })| *task);
        let task_of = |span: SpanId| self.open.span(span).map(|work| work.task);
        let mut work = |site, start, task| {
            let mut values = Vec::new();
            if !fields.is_empty() {
                values = self.spare_values.pop().unwrap_or_default();
                fields.as_bytes().clone_into(&mut values);
            }
            Work { site, thread, since: time, start, task, values }
        };
        match kind {
            Kind::Enter { site, start } => self.open.push(thread, Frame::Call(work(site, start, current_task))),
            Kind::Resume { span, .. } => {
                self.open.push(thread, Frame::Poll { task: task_of(span).unwrap_or(span.get()) });
                self.polls += 1;
            }
            Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
                if let Some(Frame::Call(work)) = self.open.pop(thread, above) {
                    self.close(catalog, work, outcome, fields);
                }
            }
            Kind::Begin { site, span, parent, start } => {
                self.open.begin(span, work(site, start, parent.and_then(task_of).unwrap_or(span.get())));
            }
            Kind::Update { span, .. } => {
                if let Some(work) = self.open.span_mut(span) {
                    let mut values = FieldsBuf::from(Fields::from_bytes(&work.values));
                    values.update(fields);
                    values.as_fields().as_bytes().clone_into(&mut work.values);
                }
            }
            Kind::End { span, outcome, .. } => {
                if let Some(work) = self.open.end(span) {
                    self.close(catalog, work, outcome, fields);
                }
            }
            Kind::Event { site, parent } => {
                let head =
                    self.events.head(catalog, thread, parent.and_then(task_of).unwrap_or(current_task), time, time);
                self.events.event(catalog, head, site, &[], [fields, Fields::EMPTY]);
            }
            Kind::Lost { count, cause } => self.events.lost(catalog, thread, time, count, cause),
            Kind::Follows { .. } => self.links += 1,
            Kind::Cpu { .. } => self.processors += 1,
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => self.memory_records += 1,
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    #[inline]
    fn close(&mut self, catalog: &Catalog, work: Work, outcome: Outcome, results: Fields<'_>) {
        let start = work.start.remark().map(|word| (ours::START, word));
        // Without a mark, a call that took no time would read back as an instant.
        let marked = outcome != Outcome::Returned || work.since == self.now;
        let marks = [start, marked.then(|| (ours::OUTCOME, outcome.name()))];
        let head = self.events.head(catalog, work.thread, work.task, work.since, self.now);
        self.events.event(catalog, head, work.site, &marks, [Fields::from_bytes(&work.values), results]);
        if work.values.capacity() > 0 {
            self.spare_values.push(work.values);
        }
    }

    fn put_out(&mut self) -> io::Result<()> {
        let out = &mut self.events.encoder.out;
        let result = match &mut self.sink {
            Sink::Stream(stream) => stream.write_all(out),
            Sink::Network(sender) => {
                sender.send(out);
                Ok(())
            }
        };
        out.clear();
        result
    }
}

impl Events {
    /// The head of the thread's next packet.
    #[inline]
    fn head(&mut self, catalog: &Catalog, thread: ThreadId, substream: u64, start: Nanos, end: Nanos) -> Head {
        let stream = self.stream(catalog, thread);
        let counter = stream.counter;
        stream.counter = counter.wrapping_add(1);
        Head { stream: stream.id, counter, substream, start, end: end.max(start) }
    }

    #[inline]
    fn stream(&mut self, catalog: &Catalog, thread: ThreadId) -> &mut Stream {
        thread.entry(&mut self.streams).get_or_insert_with(|| introduce(&mut self.encoder, catalog, thread))
    }

    #[inline]
    fn event(
        &mut self,
        catalog: &Catalog,
        head: Head,
        site: SiteId,
        marks: &[Option<(&str, &str)>],
        values: [Fields<'_>; 2],
    ) {
        let site = catalog.site(site);
        self.encoder.begin(head, &site.name, marks);
        for values in values.into_iter().filter(|values| !values.is_empty()) {
            values.iter().for_each(|(slot, datum)| self.encoder.attribute(catalog, site.field_name(slot), datum));
        }
        self.encoder.end();
    }

    fn lost(&mut self, catalog: &Catalog, thread: ThreadId, time: Nanos, count: u64, cause: LossCause) {
        let stream = self.stream(catalog, thread);
        stream.counter = stream.counter.wrapping_add(count.clamp(1, u64::from(COUNTER_BEHIND - 1)) as u32);
        let head = self.head(catalog, thread, 0, time, time);
        note(&mut self.encoder, catalog, head, ours::LOST, ("count", count), ("cause", cause.name()));
    }

    fn process(&mut self, catalog: &Catalog) {
        let process = &catalog.process;
        // Heph's converter fails on a file without an event.
        if self.encoder.plain || process.pid != 0 || !process.program.is_empty() {
            let head = match catalog.threads().next() {
                Some((thread, _)) => self.head(catalog, thread, 0, Nanos(0), Nanos(0)),
                None => first_head(NO_STREAM),
            };
            let (pid, program) = (("pid", process.pid.into()), ("program", &*process.program));
            note(&mut self.encoder, catalog, head, ours::PROCESS, pid, program);
        }
    }
}

/// Starts a thread's stream with what is known of the thread.
#[cold]
fn introduce(encoder: &mut Encoder, catalog: &Catalog, id: ThreadId) -> Stream {
    let thread = catalog.thread(id);
    let id = u32::try_from(thread.number).unwrap_or((NO_STREAM - 1).wrapping_sub(id.0));
    let known = thread.tid != 0 || !thread.name.is_empty();
    if known {
        note(encoder, catalog, first_head(id), ours::THREAD, ("tid", thread.tid), ("name", &thread.name));
    }
    Stream { id, counter: known.into() }
}

fn first_head(stream: u32) -> Head {
    Head { stream, counter: 0, substream: 0, start: Nanos(0), end: Nanos(0) }
}

/// Writes one of our own events, which each have a number and a text.
fn note(encoder: &mut Encoder, catalog: &Catalog, head: Head, name: &str, number: (&str, u64), text: (&str, &str)) {
    encoder.begin(head, name, &[]);
    encoder.attribute(catalog, number.0, Datum::Uint(number.1));
    encoder.attribute(catalog, text.0, Datum::Str(text.1.into()));
    encoder.end();
}

impl<W: Write + Send> trace::Writer for Writer<W> {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.start(catalog);
        batch.iter().for_each(|record| self.take(catalog, record));
        if self.events.encoder.out.len() >= CHUNK { self.put_out() } else { Ok(()) }
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.start(catalog);
        self.put_out()?;
        if let Sink::Stream(stream) = &mut self.sink { stream.flush() } else { Ok(()) }
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        self.start(catalog);
        let mut spans = self.open.take_spans();
        spans.sort_unstable_by_key(|&(span, ref work)| std::cmp::Reverse((work.since, span)));
        let frames = self.open.take_frames();
        let calls = frames.filter_map(|(_, frame)| if let Frame::Call(work) = frame { Some(work) } else { None });
        for work in calls.chain(spans.into_iter().map(|(_, work)| work)) {
            self.close(catalog, work, Outcome::Unfinished, Fields::EMPTY);
            if self.events.encoder.out.len() >= CHUNK {
                self.put_out()?;
            }
        }
        self.flush(catalog)?;
        let mut omissions = Omissions::default();
        if let Sink::Network(sender) = &mut self.sink {
            sender.finish();
            omissions.add("packets dropped because the receiver was absent or slow", sender.dropped);
        }
        omissions.add("polls left out; each span is one event", self.polls);
        omissions.add("links between spans left out", self.links);
        omissions.add("changes of processor left out", self.processors);
        omissions.add("memory records left out", self.memory_records);
        self.events.encoder.add_omissions(&mut omissions);
        Ok(omissions)
    }
}
