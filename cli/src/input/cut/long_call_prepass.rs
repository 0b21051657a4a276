//! Knowing, as a call, span or poll begins, whether it will last as long as `--min-duration`.

use std::collections::BTreeSet;

use aftertrace_core::trace::{Batch, Error, Kind, Nanos, Reader, Record, Step, Tracker};

/// A second reader that stays ahead of the cut by the minimum duration, so that the cut holds no records back.
pub struct LongCallPrepass<'a> {
    reader: Box<dyn Reader + 'a>,
    batch: Batch,
    min_duration: Nanos,
    now: Nanos,
    ended: bool,
    /// How many records the prepass has read. Records are numbered from 1.
    read: u64,
    /// The number and time of the opening record of each open frame and span.
    open: Tracker<(u64, Nanos), (u64, Nanos)>,
    /// The numbers of the opening records of long calls that have ended, until the cut asks about them.
    long: BTreeSet<u64>,
}

impl<'a> LongCallPrepass<'a> {
    pub fn new(reader: Box<dyn Reader + 'a>, min_duration: Nanos) -> Self {
        let (batch, open, long) = Default::default();
        LongCallPrepass { reader, batch, min_duration, now: Nanos(0), ended: false, read: 0, open, long }
    }

    /// Whether the call, span or poll that record `number` opens lasts the minimum duration, or never ends.
    pub fn is_long(&mut self, number: u64, opening: Record<'_>) -> Result<bool, Error> {
        while !self.ended && (self.read < number || self.now.since(opening.time) < self.min_duration) {
            self.advance(number)?;
        }
        while self.long.first().is_some_and(|&first| first < number) {
            self.long.pop_first();
        }
        let still_open = match opening.kind {
            Kind::Begin { span, .. } => self.open.span(span).is_some_and(|&(opened_by, _)| opened_by == number),
            _ => self.open.stack(opening.thread).binary_search_by_key(&number, |&(opened_by, _)| opened_by).is_ok(),
        };
        Ok(still_open || self.long.remove(&number))
    }

    /// Reads one batch. The cut is at record `asked`, so calls that began before that no longer matter.
    fn advance(&mut self, asked: u64) -> Result<(), Error> {
        self.ended = !self.reader.read(&mut self.batch)?;
        for record in self.batch.iter() {
            (self.read, self.now) = (self.read + 1, record.time);
            match self.open.track(record) {
                Step::Push { .. } => self.open.push(record.thread, (self.read, self.now)),
                Step::Begin { span, .. } => self.open.begin(span, (self.read, self.now)),
                Step::Pop { data: (number, since), .. } | Step::End { data: (number, since), .. } => {
                    self.long.extend((number >= asked && self.now.since(since) >= self.min_duration).then_some(number));
                }
                Step::Update { .. } | Step::Unmatched | Step::Lost | Step::Other => {}
            }
        }
        Ok(())
    }
}
