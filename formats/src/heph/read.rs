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

use super::index::{self, FileIndex};
use super::order::{EventKey, EventOrder};
use super::packet::{Event, Packet, ours};
use super::pages::Pages;

/// Reads Heph traces.
///
/// An event with a duration becomes a span, whose parent is the one around it in its substream. Those of substream 0
/// are also on their thread's stack while they last.
///
/// The file is read more than once. Besides the spans that are open at one time, the reader holds at most 30 MiB, and
/// 600 bytes for each 256 KiB of the file or damaged place in it.
#[derive(Debug)]
pub struct Reader<R> {
    pages: Pages<R>,
    index: FileIndex,
    order: EventOrder,
    /// The next event to start.
    next: Option<EventKey>,
    spans: SpanBuilder,
}

/// The end of a span that is still open. These sort by time, and on a tie the inner span comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PendingEnd {
    end: Nanos,
    span: Reverse<SpanId>,
    site: SiteId,
    thread: ThreadId,
    substream: u64,
    /// The outcome's index in [`Outcome::ALL`].
    outcome: u8,
}

#[derive(Debug, Default)]
struct SpanBuilder {
    assembler: Assembler,
    count: u64,
    ends: BinaryHeap<Reverse<PendingEnd>>,
    /// For each substream, its open spans that nest in one another, with their end times, the outermost first.
    stacks: HashMap<(ThreadId, u64), Vec<(Nanos, SpanId)>>,
    spare_stacks: Vec<Vec<(Nanos, SpanId)>>,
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
    /// Reads through `file` once, to index its names and events.
    ///
    /// # Errors
    /// When it cannot be read, or is not empty but has no valid packet.
    pub fn new(file: R) -> Result<Reader<R>, Error> {
        let mut pages = Pages::new(file)?;
        let mut index = FileIndex::of(&mut pages)?;
        let (blocks, mut gaps) = (std::mem::take(&mut index.blocks), std::mem::take(&mut index.gaps));
        let mut order = EventOrder::new(blocks.into_iter().map(|block| (block, index.shift(block.epoch))));
        gaps.iter_mut().for_each(|gap| gap.time = gap.time.saturating_add(index.shift(gap.epoch)));
        gaps.sort_by_key(|gap| Reverse(gap.time));
        index.gaps = gaps;
        let next = order.next(&mut pages)?;
        Ok(Reader { pages, index, order, next, spans: SpanBuilder::default() })
    }
}

impl<R: Read + Seek> trace::Reader for Reader<R> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !batch.is_full() {
            let next_start = self.next.map_or(u64::MAX, |key| key.start);
            let next_gap = self.index.gaps.last().map_or(u64::MAX, |gap| gap.time);
            if self.spans.end_one(batch, Nanos(next_start.min(next_gap))) {
                continue;
            }
            if let Some(gap) = self.index.gaps.pop_if(|gap| gap.time <= next_start) {
                let lost = Kind::Lost { count: gap.count, cause: LossCause::Unknown };
                self.spans.assembler.push(batch, Record::new(Nanos(gap.time), gap.thread, lost));
                continue;
            }
            let Some(key) = self.next else { break };
            if let Some(Packet::Event(event)) = Packet::parse(self.pages.packet(key.offset())?)
                && let Some(thread) = self.index.thread(event.stream).filter(|_| index::is_record(&event))
            {
                self.spans.take(batch, &self.index, thread, &Event { start: key.start, end: key.end.0, ..event });
            }
            self.next = self.order.next(&mut self.pages)?;
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        &self.index.catalog
    }
}

impl SpanBuilder {
    fn take(&mut self, out: &mut Batch, index: &FileIndex, thread: ThreadId, event: &Event<'_>) {
        let (time, end, substream) = (Nanos(event.start), Nanos(event.end), event.substream);
        if let Some(count) = index::lost_count(event) {
            let cause = event.text("cause").and_then(LossCause::named).unwrap_or(LossCause::Unknown);
            return self.assembler.push(out, Record::new(time, thread, Kind::Lost { count, cause }));
        }
        let description = index.descriptions.get(event.description);
        let site = description.map_or(SiteId::UNKNOWN, |description| description.site);
        self.values.clear();
        for attribute in event.attributes() {
            if let Some(&slot) = description.and_then(|description| description.slots.get(attribute.name)) {
                attribute.push_to(&mut self.values, slot);
            }
        }
        let fields = self.values.as_fields();
        if !index::is_span(event) {
            let parent = self.stacks.get(&(thread, substream)).and_then(|stack| stack.last()).map(|&(_, span)| span);
            return self.assembler.push(out, Record { time, thread, kind: Kind::Event { site, parent }, fields });
        }
        let span = SpanId(NonZeroU64::MIN.saturating_add(self.count));
        self.count += 1;
        let stack =
            self.stacks.entry((thread, substream)).or_insert_with(|| self.spare_stacks.pop().unwrap_or_default());
        while stack.pop_if(|outer| outer.0 < end).is_some() {}
        let parent = stack.last().map(|&(_, span)| span);
        stack.push((end, span));

        let (start, outcome) = (event.text(ours::START), event.text(ours::OUTCOME));
        let start = start.and_then(Start::named).unwrap_or(Start::Recorded);
        let outcome = outcome.and_then(Outcome::named).unwrap_or(Outcome::Returned) as u8;
        self.assembler.push(out, Record { time, thread, kind: Kind::Begin { site, span, parent, start }, fields });
        if substream == 0 {
            self.assembler.push(out, Record::new(time, thread, Kind::Resume { site, span, start }));
        }
        if Outcome::ALL[usize::from(outcome)] != Outcome::Unfinished {
            self.ends.push(Reverse(PendingEnd { end, span: Reverse(span), site, thread, substream, outcome }));
        }
    }

    /// Ends the next span that ends no later than `limit`, and says whether there was one.
    fn end_one(&mut self, out: &mut Batch, limit: Nanos) -> bool {
        let Some(&Reverse(pending)) = self.ends.peek().filter(|next| next.0.end <= limit) else { return false };
        self.ends.pop();
        let PendingEnd { end, span: Reverse(span), site, thread, substream, outcome } = pending;
        let outcome = Outcome::ALL[usize::from(outcome)];
        if substream == 0 {
            self.assembler.push(out, Record::new(end, thread, Kind::Suspend { site, span, outcome, above: 0 }));
        }
        self.assembler.push(out, Record::new(end, thread, Kind::End { site, span, outcome }));
        if let Entry::Occupied(mut stack) = self.stacks.entry((thread, substream)) {
            // The span has left the stack already if a later span outlasted it.
            if let Ok(depth) = stack.get().binary_search_by_key(&span, |&(_, span)| span) {
                stack.get_mut().truncate(depth);
            }
            if stack.get().is_empty() {
                self.spare_stacks.push(stack.remove());
            }
        }
        true
    }
}
