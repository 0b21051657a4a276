//! Reading a file as spans and events, in time order.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::{Read, Seek};
use std::num::NonZeroU64;
use std::path::Path;

use aftertrace_core::trace::{
    self, Assembler, Batch, Catalog, Error, FieldsBuf, Kind, LossCause, Nanos, Outcome, Record, SiteId, SpanId, Start,
    ThreadId,
};

use super::order::{Key, Order};
use super::packet::{Event, Packet, ours};
use super::pages::Pages;
use super::survey::{self, Survey};

/// Reads Heph traces.
///
/// An event with a duration becomes a span, whose parent is the one around it in its substream. Those of substream 0
/// are also on their thread's stack while they last.
///
/// The file is read more than once. Besides the spans that are open at one time, the reader holds at most 30 MiB, and
/// 500 bytes for each 256 KiB of the file or damaged place in it.
#[derive(Debug)]
pub struct Reader<R> {
    pages: Pages<R>,
    survey: Survey,
    order: Order,
    /// The next event to start.
    next: Option<Key>,
    spans: Spans,
}

/// A span that has begun. They sort by end, the inner first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Begun {
    end: Nanos,
    span: Reverse<SpanId>,
    site: SiteId,
    thread: ThreadId,
    substream: u64,
    /// Its place in [`Outcome::ALL`].
    outcome: u8,
}

#[derive(Debug, Default)]
struct Spans {
    assembler: Assembler,
    count: u64,
    ends: BinaryHeap<Reverse<Begun>>,
    /// For each substream with open spans, those that nest, with their ends.
    nests: HashMap<(ThreadId, u64), Vec<(Nanos, SpanId)>>,
    spare_nests: Vec<Vec<(Nanos, SpanId)>>,
    values: FieldsBuf,
}

impl Reader<File> {
    /// Opens the trace at `path`.
    ///
    /// # Errors
    /// As [`Reader::new`].
    pub fn open(path: impl AsRef<Path>) -> Result<Reader<File>, Error> {
        Reader::new(File::open(path)?)
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Goes through `file` once, to learn its names and where its events are.
    ///
    /// # Errors
    /// When it cannot be read, or has bytes but no sound packet.
    pub fn new(file: R) -> Result<Reader<R>, Error> {
        let mut pages = Pages::new(file)?;
        let mut survey = Survey::of(&mut pages)?;
        let (blocks, mut gaps) = (std::mem::take(&mut survey.blocks), std::mem::take(&mut survey.gaps));
        let mut order = Order::new(blocks.into_iter().map(|block| (block, survey.shift(block.epoch))));
        gaps.iter_mut().for_each(|gap| gap.time = gap.time.saturating_add(survey.shift(gap.epoch)));
        gaps.sort_by_key(|gap| Reverse(gap.time));
        survey.gaps = gaps;
        let next = order.next(&mut pages)?;
        Ok(Reader { pages, survey, order, next, spans: Spans::default() })
    }
}

impl<R: Read + Seek> trace::Reader for Reader<R> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !batch.is_full() {
            let next_start = self.next.map_or(u64::MAX, |key| key.start);
            let next_gap = self.survey.gaps.last().map_or(u64::MAX, |gap| gap.time);
            if self.spans.end_one(batch, Nanos(next_start.min(next_gap))) {
                continue;
            }
            if let Some(gap) = self.survey.gaps.pop_if(|gap| gap.time <= next_start) {
                let lost = Kind::Lost { count: gap.count, cause: LossCause::Unknown };
                self.spans.assembler.push(batch, Record::new(Nanos(gap.time), gap.thread, lost));
                continue;
            }
            let Some(key) = self.next else { break };
            if let Some(Packet::Event(event)) = Packet::parse(self.pages.packet(key.offset())?)
                && let Some(thread) = self.survey.thread(event.stream).filter(|_| survey::is_record(&event))
            {
                self.spans.take(batch, &self.survey, thread, &Event { start: key.start, end: key.end.0, ..event });
            }
            self.next = self.order.next(&mut self.pages)?;
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        &self.survey.catalog
    }
}

impl Spans {
    fn take(&mut self, out: &mut Batch, survey: &Survey, thread: ThreadId, event: &Event<'_>) {
        let (time, end, substream) = (Nanos(event.start), Nanos(event.end), event.substream);
        if let Some(count) = survey::lost_count(event) {
            let cause = event.text("cause").and_then(LossCause::named).unwrap_or(LossCause::Unknown);
            return self.assembler.push(out, Record::new(time, thread, Kind::Lost { count, cause }));
        }
        let description = survey.descriptions.get(event.description);
        let site = description.map_or(SiteId::UNKNOWN, |description| description.site);
        self.values.clear();
        for attribute in event.attributes() {
            if let Some(&slot) = description.and_then(|description| description.slots.get(attribute.name)) {
                attribute.push_to(&mut self.values, slot);
            }
        }
        let fields = self.values.as_fields();
        if !survey::is_span(event) {
            let parent = self.nests.get(&(thread, substream)).and_then(|nest| nest.last()).map(|&(_, span)| span);
            return self.assembler.push(out, Record { time, thread, kind: Kind::Event { site, parent }, fields });
        }
        let span = SpanId(NonZeroU64::MIN.saturating_add(self.count));
        self.count += 1;
        let nest = self.nests.entry((thread, substream)).or_insert_with(|| self.spare_nests.pop().unwrap_or_default());
        while nest.pop_if(|outer| outer.0 < end).is_some() {}
        let parent = nest.last().map(|&(_, span)| span);
        nest.push((end, span));

        let (start, outcome) = (event.text(ours::START), event.text(ours::OUTCOME));
        let start = start.and_then(Start::named).unwrap_or(Start::Recorded);
        let outcome = outcome.and_then(Outcome::named).unwrap_or(Outcome::Returned) as u8;
        self.assembler.push(out, Record { time, thread, kind: Kind::Begin { site, span, parent, start }, fields });
        if substream == 0 {
            self.assembler.push(out, Record::new(time, thread, Kind::Resume { site, span, start }));
        }
        if Outcome::ALL[usize::from(outcome)] != Outcome::Unfinished {
            self.ends.push(Reverse(Begun { end, span: Reverse(span), site, thread, substream, outcome }));
        }
    }

    /// Ends the next span that ends no later than `limit`, and says whether there was one.
    fn end_one(&mut self, out: &mut Batch, limit: Nanos) -> bool {
        let Some(&Reverse(begun)) = self.ends.peek().filter(|next| next.0.end <= limit) else { return false };
        self.ends.pop();
        let Begun { end, span: Reverse(span), site, thread, substream, outcome } = begun;
        let outcome = Outcome::ALL[usize::from(outcome)];
        if substream == 0 {
            self.assembler.push(out, Record::new(end, thread, Kind::Suspend { site, span, outcome, above: 0 }));
        }
        self.assembler.push(out, Record::new(end, thread, Kind::End { site, span, outcome }));
        if let Entry::Occupied(mut nest) = self.nests.entry((thread, substream)) {
            // It is gone already if a later span outlasted it.
            if let Ok(depth) = nest.get().binary_search_by_key(&span, |&(_, span)| span) {
                nest.get_mut().truncate(depth);
            }
            if nest.get().is_empty() {
                self.spare_nests.push(nest.remove());
            }
        }
        true
    }
}
