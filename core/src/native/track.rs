//! One thread's pieces, put in order and turned into one run of records.
//!
//! What a piece's header and checkpoint imply (lost records, calls that ended unseen, calls that are still open) is
//! written out as ordinary records before its own, so that one loop decodes everything.

use std::collections::VecDeque;

use super::records;
use crate::trace::{Catalog, Datum, Fields, Frame, Kind, LossCause, Outcome, SiteId, SiteKind, ThreadId};
use crate::wire::chunk::{DROP_CAUSES, Dropped, Drops, Header};
use crate::wire::planes::Planes;
use crate::wire::record::{First, flag, kind, time_of, wrap};
use crate::wire::{Ticks, Word, word_at};

/// By [`Dropped`].
const DROPPED: [LossCause; DROP_CAUSES] =
    [LossCause::NoRoom, LossCause::Reentered, LossCause::ThreadEnded, LossCause::Crashing];

/// A piece frame, kept as it was stored.
pub(super) struct Piece {
    pub(super) header: Header,
    pub(super) plain: Vec<Word>,
    pub(super) packed: Option<Vec<u8>>,
    pub(super) offset: u64,
}

#[derive(Default)]
pub(super) struct Track {
    pub(super) thread: ThreadId,
    pub(super) pieces: VecDeque<Piece>,
    /// The records of the current piece.
    pub(super) words: Vec<Word>,
    pub(super) place: usize,
    /// The time of the last record.
    pub(super) ticks: Ticks,
    /// Where the current piece is in the file.
    pub(super) offset: u64,
    /// The most records that any piece so far says the thread had written.
    pub(super) written: u64,
    /// The drops that have been reported.
    pub(super) drops: Drops,
    /// The count of records at the end of the current piece, once there has been one.
    expected: Option<u64>,
    /// Whether the decoder's stack is known to be the thread's.
    in_step: bool,
}

impl Track {
    pub(super) fn new(thread: ThreadId) -> Track {
        Track { thread, ..Track::default() }
    }

    /// The time of the next record of the current piece.
    #[inline]
    pub(super) fn next_ticks(&self) -> Option<Ticks> {
        self.words.get(self.place..).filter(|rest| !rest.is_empty()).map(|rest| time_of(rest, self.ticks))
    }

    pub(super) fn sort(&mut self) {
        let order = |piece: &Piece| (piece.header.records_before, piece.header.sequence, piece.header.commit.records());
        self.pieces.make_contiguous().sort_by_key(order);
    }

    /// Makes the next piece the current one, and says whether there was one. `stack` is the thread's at this point.
    pub(super) fn load(&mut self, catalog: &mut Catalog, planes: &mut Planes, stack: &[Frame]) -> bool {
        self.words.clear();
        self.place = 0;
        let Some(Piece { header, plain, packed, offset }) = self.pieces.pop_front() else { return false };
        self.offset = offset;
        let mut body = plain;
        if packed.is_some_and(|packed| planes.unpack(&packed, &mut body).is_none()) {
            catalog.add_damage(offset, "a piece cannot be unpacked");
            return true;
        }
        let Some(missing) = header.records_before.checked_sub(self.expected.unwrap_or(0)) else {
            catalog.add_damage(offset, "a piece repeats records");
            return true;
        };
        let (checkpoint, own) = body.split_at(body.len().min(header.checkpoint_words.unwrap_or(0) as usize));
        self.in_step &= missing == 0 && !unbalancing(self.drops, header.drops);
        if !self.in_step && header.checkpoint_words.is_some() {
            self.restore(catalog, stack, checkpoint, header.ticks);
            self.in_step = true;
        }
        self.put_time(header.ticks);
        if missing > 0 {
            let cause = match (catalog.damage_count(), self.expected) {
                (0, _) => LossCause::Overwritten,
                (_, Some(_)) => LossCause::Damaged,
                (_, None) => LossCause::Unknown,
            };
            self.put(Kind::Lost { count: missing, cause });
        }
        if let Some(cpu) = header.cpu.filter(|_| missing > 0 || self.expected.is_none()) {
            self.put(Kind::Cpu { cpu });
        }
        self.words.extend_from_slice(own);
        self.report_drops(header.drops).for_each(|lost| self.put(lost));
        self.expected = Some(header.records_after());
        true
    }

    /// The losses by which `drops` go beyond those reported so far.
    pub(super) fn report_drops(&mut self, drops: Drops) -> impl Iterator<Item = Kind> + use<> {
        self.in_step &= !unbalancing(self.drops, drops);
        let before = self.drops;
        self.drops = std::array::from_fn(|cause| before[cause].max(drops[cause]));
        let lost = move |cause: usize| Kind::Lost { count: drops[cause] - before[cause], cause: DROPPED[cause] };
        (0..DROP_CAUSES).filter(move |&cause| drops[cause] > before[cause]).map(lost)
    }

    /// Ends the frames of `stack` that are not in the checkpoint, and opens those of the checkpoint that are new.
    fn restore(&mut self, catalog: &Catalog, stack: &[Frame], checkpoint: &[Word], now: Ticks) {
        let frames = checkpoint_frames(checkpoint);
        let same = |(open, (ticks, record)): &(&Frame, (Ticks, &[Word]))| {
            records::decode(record).is_some_and(|(kind, fields)| {
                let site = kind.site().unwrap_or_default();
                **open == Frame { site, span: kind.span(), mark: mark(catalog, site, fields, *ticks) }
            })
        };
        let common = stack.iter().zip(frames.clone()).take_while(same).count();
        self.put_time(frames.clone().nth(common).map_or(now, |(ticks, _)| ticks));
        stack[common..].iter().rev().for_each(|frame| self.put(frame.closing(Outcome::Unknown, 0)));
        for (ticks, record) in frames.skip(common) {
            self.put_time(ticks);
            let first = First(word_at(record, 0));
            let restored = if first.is_extended() {
                vec![First::extended(first.kind(), first.flags() & !flag::CODE | flag::RESTORED, record.len()).0]
            } else {
                vec![First::extended(kind::ENTER, flag::RESTORED, 2).0, first.site().into()]
            };
            self.words.extend(restored.into_iter().map(u64::to_le_bytes));
            self.words.extend_from_slice(if first.is_extended() { &record[1..] } else { &[] });
        }
    }

    fn put(&mut self, kind: Kind) {
        records::encode(&mut self.words, kind, &[], 0);
    }

    fn put_time(&mut self, ticks: Ticks) {
        self.words.extend(wrap(ticks).map(u64::to_le_bytes));
    }
}

/// Whether exits may be among the records that were dropped between two counts.
fn unbalancing(before: Drops, after: Drops) -> bool {
    [Dropped::NoRoom, Dropped::Crashing].iter().any(|&cause| after[cause as usize] > before[cause as usize])
}

/// Each frame's start and opening record.
fn checkpoint_frames(mut words: &[Word]) -> impl Iterator<Item = (Ticks, &[Word])> + Clone {
    std::iter::from_fn(move || {
        let (frame, rest) = words.split_at_checked(1 + First(word_at(words, 1)).words())?;
        words = rest;
        Some((Ticks(word_at(frame, 0)), &frame[1..]))
    })
}

/// What tells a frame from others of its site: its start, or how many frames it stands for.
#[inline]
pub(super) fn mark(catalog: &Catalog, site: SiteId, fields: Fields<'_>, ticks: Ticks) -> u64 {
    match (catalog.site(site).kind == SiteKind::FramesNotKept).then(|| fields.get(0)) {
        Some(Some(Datum::Uint(count))) => count,
        _ => ticks.0,
    }
}
