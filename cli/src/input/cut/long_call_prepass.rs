//! Knowing, as a call begins, whether it will be long.

use std::collections::{BTreeSet, HashMap};

use aftertrace_core::trace::{Batch, Error, Kind, Nanos, Reader, Record, SpanId};

/// A second reader that runs ahead by the least duration, so that no records have to be held back.
pub struct Scout<'a> {
    reader: Box<dyn Reader + 'a>,
    batch: Batch,
    least: Nanos,
    now: Nanos,
    ended: bool,
    /// How many records it has read, which numbers them.
    read: u64,
    stacks: Vec<Vec<Opening>>,
    spans: HashMap<SpanId, Opening>,
    /// The numbers of the openings that have ended, were long, and have not been asked about.
    long: BTreeSet<u64>,
}

#[derive(Clone, Copy)]
struct Opening {
    number: u64,
    time: Nanos,
}

impl<'a> Scout<'a> {
    pub fn new(reader: Box<dyn Reader + 'a>, least: Nanos) -> Scout<'a> {
        let (stacks, spans, long) = Default::default();
        Scout { reader, batch: Batch::new(), least, now: Nanos(0), ended: false, read: 0, stacks, spans, long }
    }

    /// Whether what the trace's `number`-th record opens lasts the least duration, or never ends.
    pub fn is_long(&mut self, number: u64, opening: Record<'_>) -> Result<bool, Error> {
        while !self.ended && (self.read < number || self.now.since(opening.time) < self.least) {
            self.advance(number)?;
        }
        while self.long.first().is_some_and(|&first| first < number) {
            self.long.pop_first();
        }
        let still_open = match opening.kind.span() {
            Some(span) => self.spans.get(&span).is_some_and(|open| open.number == number),
            None => opening.thread.entry(&mut self.stacks).binary_search_by_key(&number, |open| open.number).is_ok(),
        };
        Ok(still_open || self.long.remove(&number))
    }

    fn advance(&mut self, asked: u64) -> Result<(), Error> {
        self.ended = !self.reader.read(&mut self.batch)?;
        for record in self.batch.iter() {
            (self.read, self.now) = (self.read + 1, record.time);
            let (opening, stack) =
                (Opening { number: self.read, time: self.now }, record.thread.entry(&mut self.stacks));
            let closed = match record.kind {
                Kind::Enter { .. } | Kind::Resume { .. } => {
                    stack.push(opening);
                    None
                }
                Kind::Exit { above, .. } | Kind::Suspend { above, .. } => {
                    stack.len().checked_sub(above as usize + 1).map(|at| stack.remove(at))
                }
                Kind::Begin { span, .. } => self.spans.insert(span, opening),
                Kind::End { span, .. } => self.spans.remove(&span),
                _ => None,
            };
            let long = closed.filter(|open| open.number >= asked && self.now.since(open.time) >= self.least);
            self.long.extend(long.map(|open| open.number));
        }
        Ok(())
    }
}
