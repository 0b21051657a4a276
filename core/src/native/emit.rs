//! The last step of decoding: one record's words become records of the model.

use super::late_values::{LateValues, Losses};
use super::mirrors::{Mirror, Mirrors};
use super::records;
use super::ticks::TickConverter;
use super::track::{Track, mark};
use crate::trace::{
    Assembler, Batch, Catalog, Datum, FieldsBuf, Frame, Kind, Nanos, Outcome, Record, SiteId, SiteKind, Start, ThreadId,
};
use crate::wire::record::{First, action, flag, kind, time_of};
use crate::wire::{Ticks, Word, word_at};

/// How far down the stack an event looks for its span.
const SPAN_SEARCH: usize = 256;

/// What all threads' records pass through, in time order.
#[derive(Default)]
pub(super) struct Emitter {
    pub(super) catalog: Catalog,
    pub(super) assembler: Assembler,
    pub(super) tick_converter: TickConverter,
    pub(super) mirrors: Mirrors,
    pub(super) losses: Losses,
    late_values: LateValues,
    /// The site of a frame that stands for many, once there has been one.
    not_kept: Option<SiteId>,
}

impl Emitter {
    /// Emits the track's records up to `limit`, until its piece ends or the batch is full. Gives the time of the
    /// piece's next record.
    #[inline(always)]
    pub(super) fn run(&mut self, out: &mut Batch, track: &mut Track, limit: Ticks) -> Option<Ticks> {
        let (thread, mut ticks) = (track.thread, track.ticks);
        let mut rest = &track.words[track.place..];
        let next = loop {
            let Some(&first) = rest.first() else { break None };
            let (first, now) = (First(u64::from_le_bytes(first)), time_of(rest, ticks));
            if now > limit || out.is_full() {
                break Some(now);
            }
            ticks = now;
            let site = SiteId(first.site());
            // Plain entries, exits and accesses are nearly all there is, so they take the shortest way.
            let is_plain = |action: u32| first.0 & 0xf == u64::from(action << 1) && self.catalog.has_site(site);
            if is_plain(action::ENTER) {
                let kind = Kind::Enter { site, start: Start::Recorded };
                self.assembler.push_marked(out, Record::new(self.tick_converter.time(now), thread, kind), now.0);
                rest = &rest[1..];
            } else if is_plain(action::EXIT) && self.not_kept.is_none() {
                let kind = Kind::Exit { site, outcome: Outcome::Returned, above: 0 };
                self.assembler.push(out, Record::new(self.tick_converter.time(now), thread, kind));
                rest = &rest[1..];
            } else if let Some((kind, later)) = records::decode_access(rest) {
                self.assembler.push(out, Record::new(self.tick_converter.time(now), thread, kind));
                rest = later;
            } else if let Some((record, later)) = rest.split_at_checked(first.words()) {
                self.record(out, thread, now, record, track.offset);
                rest = later;
            } else {
                self.catalog.add_damage(track.offset, "a piece ends inside a record");
                rest = &[];
            }
        };
        (track.ticks, track.place) = (ticks, track.words.len() - rest.len());
        next
    }

    /// Emits an entry of the open table, unless its own record has been.
    pub(super) fn mirror(&mut self, out: &mut Batch, thread: ThreadId, mirror: &Mirror) {
        self.record(out, thread, mirror.ticks, &mirror.record, 0);
    }

    #[inline(never)]
    fn record(&mut self, out: &mut Batch, thread: ThreadId, ticks: Ticks, words: &[Word], offset: u64) {
        let Some((kind, fields)) = records::decode(words) else { return };
        if let Some(site) = kind.site().filter(|&site| site != SiteId::UNKNOWN && !self.catalog.has_site(site)) {
            // Consumers index tables by site.
            if site.index() >= Catalog::MAX_SITES {
                return self.catalog.add_damage(offset, "a record has an impossible site");
            }
            if self.catalog.damage_count() == 0 {
                self.catalog.add_damage(offset, "a record's site is not described");
            }
        }
        let first = First(word_at(words, 0));
        let mut record = Record { time: self.tick_converter.time(ticks), thread, kind, fields };
        let paired = first.is_extended() && first.flags() & flag::PAIRED != 0;
        let beside = |kind| Record::new(record.time, thread, kind);
        match (self.mirrors.take(kind), kind) {
            (None, _) | (_, Kind::Annotate(_)) => {}
            (Some(mirror), Kind::Begin { span, .. }) => self.late_values.watch(span, mirror.fields()),
            (Some(mirror), _) => self.mirror(out, thread, &mirror),
        }
        let is_after_table = self.mirrors.complete_at.is_some_and(|read| ticks >= read);
        self.mirrors.vouched_for.extend(kind.span().filter(|_| is_after_table));
        if let Kind::Begin { span, .. } | Kind::Update { span, .. } = kind {
            self.late_values.saw(span, fields, if is_after_table { Losses::ALL } else { self.losses });
        }
        let mut frame_mark = ticks.0;
        match kind {
            Kind::Enter { site, .. } => {
                frame_mark = mark(&self.catalog, site, fields, ticks);
                if self.catalog.site(site).kind == SiteKind::FramesNotKept {
                    self.not_kept = Some(site);
                }
            }
            Kind::Exit { site, above: 0, .. } | Kind::Suspend { site, above: 0, .. } => {
                self.take_from_not_kept(out, record.time, thread, site, kind);
            }
            Kind::Begin { site, span, start, .. } => {
                if start != Start::Restored || !self.assembler.spans().contains_key(&span) {
                    self.assembler.push(out, record);
                }
                if !paired {
                    return;
                }
                record = beside(Kind::Resume { site, span, start });
            }
            Kind::End { site, span, outcome } if paired => {
                let outcome = if outcome == Outcome::Unwound { outcome } else { Outcome::Returned };
                let above = (word_at(words, 1) >> 32) as u32;
                self.assembler.push(out, beside(Kind::Suspend { site, span, outcome, above }));
            }
            Kind::Event { site, .. } if first.kind() == kind::EVENT && !self.assembler.spans().is_empty() => {
                let parent = self.assembler.stack(thread).iter().rev().take(SPAN_SEARCH).find_map(|frame| frame.span);
                record.kind = Kind::Event { site, parent };
            }
            Kind::Lost { .. } => self.losses.0 += 1,
            Kind::Exit { .. } | Kind::Resume { .. } | Kind::Suspend { .. } | Kind::End { .. } => {}
            Kind::Update { .. } | Kind::Follows { .. } | Kind::Event { .. } | Kind::Cpu { .. } => {}
            Kind::Read(_) | Kind::Write(_) | Kind::Annotate(_) | Kind::Release { .. } => {}
            Kind::Reserved(never) => never.unreachable(),
        }
        self.assembler.push_marked(out, record, frame_mark);
    }

    /// If the top frame stands for many, `closing` is of the innermost of them: that one gets a frame of its own.
    fn take_from_not_kept(&mut self, out: &mut Batch, time: Nanos, thread: ThreadId, site: SiteId, closing: Kind) {
        let top = self.assembler.stack(thread).last().copied();
        let Some(many) = top.filter(|top| Some(top.site) == self.not_kept && top.site != site) else { return };
        self.assembler.push(out, Record::new(time, thread, many.closing(Outcome::Unknown, 0)));
        if many.mark > 1 {
            let count: FieldsBuf = [Datum::Uint(many.mark - 1)].into_iter().collect();
            let fewer = Record { time, thread, kind: many.opening(Start::Unknown), fields: count.as_fields() };
            self.assembler.push_marked(out, fewer, many.mark - 1);
        }
        let own = Frame { site, span: closing.span(), mark: 0 };
        self.assembler.push(out, Record::new(time, thread, own.opening(Start::Unknown)));
    }

    /// Updates the open spans with the values whose records were lost.
    pub(super) fn restore_late_values(&mut self, out: &mut Batch) {
        for (span, values) in self.late_values.take(self.losses) {
            let Some(&site) = self.assembler.spans().get(&span) else { continue };
            let kind = Kind::Update { site, span };
            self.assembler.push(out, Record { time: Nanos(0), thread: ThreadId(0), kind, fields: values.as_fields() });
        }
    }

    /// Ends the spans whose end must be among the lost records, since the open table does not have them.
    pub(super) fn end_unvouched_spans(&mut self, out: &mut Batch) {
        if self.losses == Losses(0) || self.mirrors.complete_at.is_none() {
            return;
        }
        let frames = self.catalog.threads().flat_map(|(thread, _)| self.assembler.stack(thread));
        self.mirrors.vouched_for.extend(frames.filter_map(|frame| frame.span));
        let open = self.assembler.spans().iter().map(|(&span, &site)| (span, site));
        let mut ended: Vec<_> = open.filter(|(span, _)| !self.mirrors.vouched_for.contains(span)).collect();
        ended.sort_unstable();
        for (span, site) in ended {
            let kind = Kind::End { site, span, outcome: Outcome::Unknown };
            self.assembler.push(out, Record::new(Nanos(0), ThreadId(0), kind));
        }
    }
}
