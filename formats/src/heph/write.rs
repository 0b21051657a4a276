//! Writing each call and span as one event, when it ends.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{
    self, Batch, Catalog, Fields, FieldsBuf, Kind, LossCause, Nanos, Omissions, Outcome, Record, SiteId, SpanId, Start,
    ThreadId, Tracker,
};

use super::encode::{Encoder, EventHeader, epoch_packet};
use super::network::{Protocol, Sender};
use super::packet::{COUNTER_BEHIND, ours};

/// Packets are written once this many bytes of them are buffered.
const CHUNK: usize = 256 << 10;
/// The stream of `@process`, in a trace that has no thread yet.
const NO_STREAM: u32 = u32::MAX;

/// Writes Heph traces, to a stream or to the network.
///
/// A call or span is written when it ends, so one that is still open is missing until
/// [`finish`](trace::Writer::finish) writes it as unfinished.
#[derive(Debug)]
pub struct Writer<W> {
    transport: Transport<W>,
    started: bool,
    now: Nanos,
    open: Tracker<Running, Interval>,
    /// Buffers to reuse for the values of later calls and spans.
    spare_values: Vec<Vec<u8>>,
    events: EventWriter,
    polls: u64,
    links: u64,
    memory_records: u64,
    processors: u64,
}

#[derive(Debug)]
enum Transport<W> {
    Stream(W),
    Network(Sender),
}

/// A call or span that has begun.
#[derive(Debug)]
struct Interval {
    site: SiteId,
    thread: ThreadId,
    since: Nanos,
    start: Start,
    /// The outermost span around it, or 0.
    task: u64,
    values: Vec<u8>,
}

#[derive(Debug)]
enum Running {
    Call(Interval),
    Poll { task: u64 },
}

#[derive(Clone, Copy, Debug)]
struct StreamCounter {
    id: u32,
    counter: u32,
}

/// Encodes the packets, and keeps each stream's counter.
#[derive(Debug, Default)]
struct EventWriter {
    encoder: Encoder,
    streams: Vec<Option<StreamCounter>>,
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
    /// No call waits for the receiver longer than 50 ms, except `finish`, which waits half a second. Up to 4 MiB of
    /// packets are queued; later ones are dropped and counted, and their streams' counters show the gap.
    ///
    /// # Errors
    /// When `address` is not of that form.
    pub fn tcp(address: &str) -> io::Result<Writer<io::Sink>> {
        Sender::new(Protocol::Tcp, address).map(|sender| Writer::with_transport(Transport::Network(sender)))
    }

    /// As [`tcp`](Self::tcp), with a datagram for each packet. The epoch is repeated every second.
    ///
    /// # Errors
    /// When `address` is not `HOST:PORT`.
    pub fn udp(address: &str) -> io::Result<Writer<io::Sink>> {
        Sender::new(Protocol::Udp, address).map(|sender| Writer::with_transport(Transport::Network(sender)))
    }
}

impl<W: Write> Writer<W> {
    /// Writes to `stream`.
    pub fn new(stream: W) -> Writer<W> {
        Writer::with_transport(Transport::Stream(stream))
    }

    /// The same writer, keeping within what Heph's converter can take: packets of up to 128 bytes, no arrays, no NaN
    /// or infinity, and no text that JSON would escape. Call it before writing.
    #[must_use]
    pub fn plain(mut self) -> Writer<W> {
        self.events.encoder.plain = true;
        self
    }

    fn with_transport(transport: Transport<W>) -> Writer<W> {
        Writer {
            transport,
            started: false,
            now: Nanos(0),
            open: Tracker::default(),
            spare_values: Vec::new(),
            events: EventWriter::default(),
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
        match &mut self.transport {
            Transport::Stream(_) => self.events.encoder.out = epoch,
            Transport::Network(sender) => sender.epoch = epoch,
        }
        self.events.process(catalog);
    }

    #[inline]
    fn take(&mut self, catalog: &Catalog, record: Record<'_>) {
        let Record { time, thread, kind, fields } = record;
        self.now = time;
        let top = self.open.stack(thread).last();
        let current_task = top.map_or(0, |(Running::Call(Interval { task, .. }) | Running::Poll { task })| *task);
        let task_of = |span: SpanId| self.open.span(span).map(|interval| interval.task);
        let mut interval = |site, start, task| {
            let mut values = Vec::new();
            if !fields.is_empty() {
                values = self.spare_values.pop().unwrap_or_default();
                fields.as_bytes().clone_into(&mut values);
            }
            Interval { site, thread, since: time, start, task, values }
        };
        match kind {
            Kind::Enter { site, start } => self.open.push(thread, Running::Call(interval(site, start, current_task))),
            Kind::Resume { span, .. } => {
                self.open.push(thread, Running::Poll { task: task_of(span).unwrap_or(span.get()) });
                self.polls += 1;
            }
            Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
                if let Some(Running::Call(interval)) = self.open.pop(thread, above) {
                    self.close(catalog, interval, outcome, fields);
                }
            }
            Kind::Begin { site, span, parent, start } => {
                self.open.begin(span, interval(site, start, parent.and_then(task_of).unwrap_or(span.get())));
            }
            Kind::Update { span, .. } => {
                if let Some(interval) = self.open.span_mut(span) {
                    let mut values = FieldsBuf::from(Fields::from_bytes(&interval.values));
                    values.update(fields);
                    values.as_fields().as_bytes().clone_into(&mut interval.values);
                }
            }
            Kind::End { span, outcome, .. } => {
                if let Some(interval) = self.open.end(span) {
                    self.close(catalog, interval, outcome, fields);
                }
            }
            Kind::Event { site, parent } => {
                let header =
                    self.events.header(catalog, thread, parent.and_then(task_of).unwrap_or(current_task), time, time);
                self.events.event(catalog, header, site, &[], [fields, Fields::EMPTY]);
            }
            Kind::Lost { count, cause } => self.events.lost(catalog, thread, time, count, cause),
            Kind::Follows { .. } | Kind::Wake { .. } => self.links += 1,
            Kind::Cpu { .. } => self.processors += 1,
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => self.memory_records += 1,
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    #[inline]
    fn close(&mut self, catalog: &Catalog, interval: Interval, outcome: Outcome, results: Fields<'_>) {
        let start = interval.start.name_if_unusual().map(|word| (ours::START, word));
        // Without an `@outcome`, a call that took no time would read back as an instant.
        let has_outcome = outcome != Outcome::Returned || interval.since == self.now;
        let extras = [start, has_outcome.then(|| (ours::OUTCOME, outcome.name()))];
        let header = self.events.header(catalog, interval.thread, interval.task, interval.since, self.now);
        self.events.event(catalog, header, interval.site, &extras, [Fields::from_bytes(&interval.values), results]);
        if interval.values.capacity() > 0 {
            self.spare_values.push(interval.values);
        }
    }

    fn write_buffered(&mut self) -> io::Result<()> {
        let out = &mut self.events.encoder.out;
        let result = match &mut self.transport {
            Transport::Stream(stream) => stream.write_all(out),
            Transport::Network(sender) => {
                sender.send(out);
                Ok(())
            }
        };
        out.clear();
        result
    }
}

impl EventWriter {
    /// The header of the thread's next packet.
    #[inline]
    fn header(&mut self, catalog: &Catalog, thread: ThreadId, substream: u64, start: Nanos, end: Nanos) -> EventHeader {
        let stream = self.stream(catalog, thread);
        let counter = stream.counter;
        stream.counter = counter.wrapping_add(1);
        EventHeader { stream: stream.id, counter, substream, start, end: end.max(start) }
    }

    #[inline]
    fn stream(&mut self, catalog: &Catalog, thread: ThreadId) -> &mut StreamCounter {
        thread.entry(&mut self.streams).get_or_insert_with(|| start_stream(&mut self.encoder, catalog, thread))
    }

    #[inline]
    fn event(
        &mut self,
        catalog: &Catalog,
        header: EventHeader,
        site: SiteId,
        extras: &[Option<(&str, &str)>],
        values: [Fields<'_>; 2],
    ) {
        let site = catalog.site(site);
        self.encoder.begin(header, &site.name, extras);
        for values in values.into_iter().filter(|values| !values.is_empty()) {
            values.iter().for_each(|(slot, datum)| self.encoder.attribute(catalog, site.field_name(slot), datum));
        }
        self.encoder.end();
    }

    fn lost(&mut self, catalog: &Catalog, thread: ThreadId, time: Nanos, count: u64, cause: LossCause) {
        let stream = self.stream(catalog, thread);
        stream.counter = stream.counter.wrapping_add(count.clamp(1, u64::from(COUNTER_BEHIND - 1)) as u32);
        let header = self.header(catalog, thread, 0, time, time);
        self.encoder.own_event(header, ours::LOST, ("count", count), ("cause", cause.name()));
    }

    fn process(&mut self, catalog: &Catalog) {
        let process = &catalog.process;
        // Heph's converter fails on a file without an event.
        if self.encoder.plain || process.pid != 0 || !process.program.is_empty() {
            let header = match catalog.threads().next() {
                Some((thread, _)) => self.header(catalog, thread, 0, Nanos(0), Nanos(0)),
                None => first_header(NO_STREAM),
            };
            let (pid, program) = (("pid", process.pid.into()), ("program", &*process.program));
            self.encoder.own_event(header, ours::PROCESS, pid, program);
        }
    }
}

/// Starts a thread's stream with a `@thread` event, if its id or name is known.
#[cold]
fn start_stream(encoder: &mut Encoder, catalog: &Catalog, id: ThreadId) -> StreamCounter {
    let thread = catalog.thread(id);
    let id = u32::try_from(thread.number).unwrap_or((NO_STREAM - 1).wrapping_sub(id.0));
    let known = thread.tid != 0 || !thread.name.is_empty();
    if known {
        encoder.own_event(first_header(id), ours::THREAD, ("tid", thread.tid), ("name", &thread.name));
    }
    StreamCounter { id, counter: known.into() }
}

fn first_header(stream: u32) -> EventHeader {
    EventHeader { stream, counter: 0, substream: 0, start: Nanos(0), end: Nanos(0) }
}

impl<W: Write + Send> trace::Writer for Writer<W> {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.start(catalog);
        batch.iter().for_each(|record| self.take(catalog, record));
        if self.events.encoder.out.len() >= CHUNK { self.write_buffered() } else { Ok(()) }
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.start(catalog);
        self.write_buffered()?;
        if let Transport::Stream(stream) = &mut self.transport { stream.flush() } else { Ok(()) }
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        self.start(catalog);
        let mut spans = self.open.take_spans();
        spans.sort_unstable_by_key(|&(span, ref interval)| std::cmp::Reverse((interval.since, span)));
        let frames = self.open.take_frames();
        let calls =
            frames.filter_map(|(_, frame)| if let Running::Call(interval) = frame { Some(interval) } else { None });
        for interval in calls.chain(spans.into_iter().map(|(_, interval)| interval)) {
            self.close(catalog, interval, Outcome::Unfinished, Fields::EMPTY);
            if self.events.encoder.out.len() >= CHUNK {
                self.write_buffered()?;
            }
        }
        self.flush(catalog)?;
        let mut omissions = Omissions::default();
        if let Transport::Network(sender) = &mut self.transport {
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
