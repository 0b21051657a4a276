//! Reading traces: every stream of every trace in a folder, merged by time.

mod decode;
mod find;
mod foreign;
mod ours;
mod sink;
mod stream;
mod values;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use aftertrace_core::trace::{self, Batch, Catalog, Error, Kind, LossCause, Nanos, ThreadId, TimeMerge};

pub(crate) use self::find::recognises;
use self::foreign::Foreign;
use self::sink::Sink;
use self::stream::{Source, StreamItem, StreamReader};
use self::values::Sites;
use crate::ctf::comments::{Subject, read_catalog_comment};
use crate::ctf::constants::{FORMAT, METADATA_FILE, TRACER};
use crate::ctf::tsdl::{self, MAX_METADATA_BYTES, Metadata, Scope, first_bytes};

const MAX_STREAMS: usize = 1 << 14;

/// Reads CTF 1.8 traces of any tracer.
///
/// An event becomes a [`Kind::Event`] on the thread that its `vtid` or `tid` context names, or else on one that
/// stands for its stream. LTTng's `func_entry` and `func_exit` become calls. What the [`Writer`](super::Writer) wrote
/// becomes the records that it was.
///
/// Damage loses at most the rest of its packet. It is an error only if no event at all can be read.
#[derive(Debug, Default)]
pub struct Reader {
    traces: Vec<Trace>,
    cursors: Vec<StreamCursor>,
    /// The time of each stream's next item.
    merge: TimeMerge<i128>,
    /// Time 0, in nanoseconds since 1970.
    origin: i128,
    /// The last packet's counters, by trace, stream class and stream. LTTng may split a stream over several files.
    counters: HashMap<(usize, u64, u64), Counters>,
    /// Losses reported by packets that have no time and come before the first event.
    first_losses: Batch,
    foreign: Foreign,
    sink: Sink,
    has_events: bool,
}

#[derive(Debug)]
struct Trace {
    ours: bool,
    /// Time 0 of a trace from our writer. Other tracers' clocks start at boot, so their first item is taken as time 0.
    origin: Option<i128>,
    sites: Sites,
}

/// A stream in the merge.
#[derive(Debug)]
struct StreamCursor {
    stream: StreamReader,
    trace: usize,
    next: Option<StreamItem>,
    last_thread: Option<ThreadId>,
}

#[derive(Clone, Copy, Debug)]
struct Counters {
    discarded: u64,
    sequence: u64,
}

impl Reader {
    /// Reads the trace in `folder`, or all traces in the folders under it, as LTTng saves them.
    ///
    /// # Errors
    /// When there is no trace, a file cannot be read, or metadata is invalid.
    pub fn open(folder: impl AsRef<Path>) -> Result<Reader, Error> {
        let (root, mut reader) = (folder.as_ref(), Reader::default());
        let mut metadata_bytes = 0;
        for trace in find::traces(root)? {
            let metadata = first_bytes(&trace.join(METADATA_FILE), MAX_METADATA_BYTES + 1)?;
            metadata_bytes += metadata.len();
            if metadata_bytes > 4 * MAX_METADATA_BYTES {
                return Err(Error::invalid(FORMAT, 0, "the traces have over 256 MiB of metadata together"));
            }
            let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).display().to_string();
            let streams = find::streams(&trace)?.into_iter().map(|path| (name(&path), Source::File(path)));
            reader.add_trace(&metadata, streams)?;
        }
        if reader.traces.is_empty() {
            let problem = format!("there is no CTF 1.8 `metadata` file in or under {}", root.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, problem).into());
        }
        reader.start()
    }

    /// Reads one trace from the contents of its files.
    ///
    /// # Errors
    /// When the metadata is invalid.
    pub fn from_bytes(metadata: &[u8], streams: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Result<Reader, Error> {
        let mut reader = Reader::default();
        let streams =
            streams.into_iter().zip(0..).map(|(bytes, n)| (format!("stream_{n}"), Source::Memory(bytes.into())));
        reader.add_trace(metadata, streams)?;
        reader.start()
    }

    fn add_trace(&mut self, metadata: &[u8], streams: impl Iterator<Item = (String, Source)>) -> Result<(), Error> {
        let catalog = &mut self.sink.catalog;
        let mut metadata = tsdl::parse(metadata, &mut |offset, problem| catalog.add_damage(offset, problem))?;
        let trace = Trace::new(&mut metadata, catalog);
        let metadata = Arc::new(metadata);
        for (name, source) in streams {
            if self.cursors.len() >= MAX_STREAMS {
                return Err(Error::invalid(FORMAT, 0, "there are more than 16384 stream files"));
            }
            let stream = StreamReader::new(name, metadata.clone(), trace.ours, source)?;
            self.cursors.push(StreamCursor { stream, trace: self.traces.len(), next: None, last_thread: None });
        }
        self.traces.push(trace);
        Ok(())
    }

    fn start(mut self) -> Result<Reader, Error> {
        for index in 0..self.cursors.len() {
            let cursor = &mut self.cursors[index];
            cursor.next = cursor.stream.advance(&mut self.sink.catalog)?;
            // Where packets have no time, the stream starts with its first event.
            if cursor.next.is_some() && cursor.stream.time().is_none() {
                let mut losses = std::mem::take(&mut self.first_losses);
                self.count_losses(index, &mut losses);
                self.first_losses = losses;
                self.advance(index)?;
            } else {
                self.enqueue(index);
            }
        }
        let first_times = self.cursors.iter().filter_map(|cursor| cursor.stream.time());
        self.origin = first_times.chain(self.traces.iter().filter_map(|trace| trace.origin)).min().unwrap_or(0);
        self.sink.catalog.process.started_unix_ns = self.origin.clamp(0, u64::MAX.into()) as u64;
        Ok(self)
    }

    fn advance(&mut self, index: usize) -> io::Result<()> {
        let cursor = &mut self.cursors[index];
        cursor.next = cursor.stream.advance(&mut self.sink.catalog)?;
        self.enqueue(index);
        Ok(())
    }

    fn enqueue(&mut self, index: usize) {
        let cursor = &self.cursors[index];
        self.merge.set(index, cursor.next.is_some().then(|| cursor.stream.time().unwrap_or(i128::MIN)));
    }

    fn event(&mut self, index: usize, class: usize, out: &mut Batch) -> io::Result<()> {
        let (StreamCursor { stream, trace, last_thread, .. }, sink) = (&mut self.cursors[index], &mut self.sink);
        if !stream.finish_event(class, &mut sink.catalog)? {
            return Ok(());
        }
        self.has_events = true;
        let (view, Trace { ours, sites, .. }) = (stream.view(), &mut self.traces[*trace]);
        if let Some(payload) = view.root(Scope::Payload).filter(|_| *ours)
            && let Some(comment) = view.metadata.type_of(payload.type_id()).comment.as_deref()
            && let Subject::Record(kind) = comment.subject
        {
            if ours::read(&ours::OwnEvent { trace: *trace, kind, comment, payload }, sites, sink, out).is_none() {
                sink.fields.clear();
                stream.add_damage(&mut sink.catalog, "an event has values that its kind cannot have");
            }
        } else {
            let event = foreign::RawEvent { stream, stream_index: index, trace: *trace, class };
            *last_thread = Some(self.foreign.read(&event, sites, sink, out));
        }
        Ok(())
    }

    /// Compares a new packet's counters with those of the one before.
    fn count_losses(&mut self, index: usize, out: &mut Batch) {
        let StreamCursor { stream, trace, last_thread, .. } = &self.cursors[index];
        let view = stream.view();
        let counter = |name| {
            let field = view.field(Scope::PacketContext, name)?;
            Some((field.bits(), u64::MAX >> (64 - field.integer()?.bits)))
        };
        let [(discarded, discarded_mask), (sequence, sequence_mask)] =
            ["events_discarded", "packet_seq_num"].map(|name| counter(name).unwrap_or_default());
        let instance = view.number(Scope::PacketHeader, "stream_instance_id").unwrap_or(index as u64);
        // Real traces have an entry for each stream; a damaged one must not get one for each packet.
        if self.counters.len() > 2 * MAX_STREAMS {
            self.counters.clear();
        }
        let before = self.counters.insert((*trace, stream.class_id, instance), Counters { discarded, sequence });
        let skipped = before.is_some_and(|it| sequence.wrapping_sub(it.sequence).wrapping_sub(1) & sequence_mask != 0);
        if self.traces[*trace].ours {
            // Our traces have events for what was lost while recording, so a missing packet can only be damage.
            if skipped {
                stream.add_damage(&mut self.sink.catalog, "packets are missing before this one");
            }
            return;
        }
        let count = discarded.wrapping_sub(before.map_or(0, |it| it.discarded)) & discarded_mask;
        let losses = [(skipped, 0, LossCause::Overwritten), (count > 0, count, LossCause::NoRoom)];
        for (_, count, cause) in losses.into_iter().filter(|loss| loss.0) {
            let thread = last_thread.unwrap_or_else(|| foreign::stream_thread(stream, index, &mut self.sink));
            self.sink.emit(out, thread, Kind::Lost { count, cause });
        }
    }
}

impl Trace {
    /// Puts what the metadata says of the process and its sites in the catalog.
    fn new(metadata: &mut Metadata, catalog: &mut Catalog) -> Trace {
        let descriptions = std::mem::take(&mut metadata.descriptions);
        let setting = |key| metadata.environment.get(key).map_or("", String::as_str);
        if catalog.process.program.is_empty() {
            catalog.process.program = setting("procname").into();
            catalog.process.pid = setting("vpid").parse().unwrap_or(0);
        }
        // A tool that rewrites one of our traces keeps the tracer's name, but drops the comments.
        let ours = setting("tracer_name") == TRACER && !descriptions.is_empty();
        let origin = metadata.clocks.values().map(|clock| clock.unix_ns(0)).min().filter(|_| ours);
        let mut trace = Trace { ours, origin, sites: Sites::default() };
        for text in descriptions.iter().filter(|_| ours) {
            let add_site = |catalog: &mut Catalog, id, site| match trace.sites.described.get(&id) {
                Some(&known) => drop(catalog.set_site(known, site)),
                None => drop(trace.sites.described.insert(id, catalog.add_site(site))),
            };
            if read_catalog_comment(text, catalog, add_site).is_none() {
                catalog.add_damage(0, "metadata: the description of a site or of the process is damaged");
            }
        }
        trace
    }
}

impl trace::Reader for Reader {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        std::mem::take(&mut self.first_losses).iter().for_each(|record| batch.push(record));
        while !batch.is_full()
            && let Some((time, index)) = self.merge.first()
        {
            self.sink.time = Nanos(time.saturating_sub(self.origin).clamp(0, u64::MAX.into()) as u64);
            match self.cursors[index].next {
                Some(StreamItem::Event(class)) => self.event(index, class, batch)?,
                _ => self.count_losses(index, batch),
            }
            self.advance(index)?;
        }
        match self.sink.catalog.damage().first() {
            Some(first) if batch.is_empty() && !self.has_events => {
                Err(Error::invalid(FORMAT, first.offset, &first.problem))
            }
            _ => Ok(!batch.is_empty()),
        }
    }

    fn catalog(&self) -> &Catalog {
        &self.sink.catalog
    }
}
