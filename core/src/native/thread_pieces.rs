//! Sorts one thread's pieces, and turns them into one sequence of records.
//!
//! A piece's header and checkpoint imply lost records, calls whose exit was lost, and calls that are still open. These
//! are inserted as ordinary records before the piece's own records, so that one loop decodes everything.

use std::collections::VecDeque;

use super::records;
use crate::trace::{Catalog, Datum, Fields, Kind, LossCause, Outcome, SiteId, SiteKind, StackFrame, ThreadId};
use crate::wire::chunk::{DROP_CAUSES, Dropped, Drops, Header};
use crate::wire::planes::Planes;
use crate::wire::record::{First, RECENT_SPANS, flag, kind, time_of, wrap};
use crate::wire::{Ticks, Word, word_at};

/// The cause of loss for each counter in [`Drops`].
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
pub(super) struct ThreadPieces {
    pub(super) thread: ThreadId,
    pub(super) queue: VecDeque<Piece>,
    /// The records of the current piece.
    pub(super) words: Vec<Word>,
    pub(super) position: usize,
    /// The time of the last record.
    pub(super) ticks: Ticks,
    /// Where the current piece is in the file.
    pub(super) offset: u64,
    /// The highest count of written records in any of the thread's pieces so far.
    pub(super) written: u64,
    /// The drops that have been reported.
    pub(super) drops: Drops,
    /// For each remainder, the id of the last span begun, or 0. Short records of spans refer to these.
    pub(super) recent_spans: [u64; RECENT_SPANS],
    /// The `records_before` that the next piece should have. It is `None` before the first piece.
    expected: Option<u64>,
    /// Whether the decoder's stack is known to match the thread's real stack.
    stack_is_known: bool,
}

impl ThreadPieces {
    pub(super) fn new(thread: ThreadId) -> ThreadPieces {
        ThreadPieces { thread, ..ThreadPieces::default() }
    }

    /// The time of the next record of the current piece.
    #[inline]
    pub(super) fn next_ticks(&self) -> Option<Ticks> {
        self.words.get(self.position..).filter(|rest| !rest.is_empty()).map(|rest| time_of(rest, self.ticks))
    }

    pub(super) fn sort(&mut self) {
        let order = |piece: &Piece| (piece.header.records_before, piece.header.sequence, piece.header.commit.records());
        self.queue.make_contiguous().sort_by_key(order);
    }

    /// Makes the next piece the current one, or returns `false` if there is none. `stack` is the thread's stack so far.
    pub(super) fn load(&mut self, catalog: &mut Catalog, planes: &mut Planes, stack: &[StackFrame]) -> bool {
        self.words.clear();
        self.position = 0;
        let Some(Piece { header, plain, packed, offset }) = self.queue.pop_front() else { return false };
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
        self.stack_is_known &= missing == 0 && !may_have_lost_exits(self.drops, header.drops);
        if !self.stack_is_known && header.checkpoint_words.is_some() {
            self.restore(catalog, stack, checkpoint, header.ticks);
            self.stack_is_known = true;
        }
        self.put_time(header.ticks);
        if missing > 0 {
            self.recent_spans.fill(0);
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

    /// A loss record for each counter in `drops` that has risen since it was last reported.
    pub(super) fn report_drops(&mut self, drops: Drops) -> impl Iterator<Item = Kind> + use<> {
        self.stack_is_known &= !may_have_lost_exits(self.drops, drops);
        let before = self.drops;
        self.drops = std::array::from_fn(|cause| before[cause].max(drops[cause]));
        let lost = move |cause: usize| Kind::Lost { count: drops[cause] - before[cause], cause: DROPPED[cause] };
        (0..DROP_CAUSES).filter(move |&cause| drops[cause] > before[cause]).map(lost)
    }

    /// Closes the frames of `stack` that are not in the checkpoint, and opens the checkpoint's frames that are new.
    fn restore(&mut self, catalog: &Catalog, stack: &[StackFrame], checkpoint: &[Word], now: Ticks) {
        let frames = checkpoint_frames(checkpoint);
        let same = |(open, (ticks, record)): &(&StackFrame, (Ticks, &[Word]))| {
            records::decode(record).is_some_and(|(kind, fields)| {
                let site = kind.site().unwrap_or_default();
                **open == StackFrame { site, span: kind.span(), key: frame_key(catalog, site, fields, *ticks) }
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
fn may_have_lost_exits(before: Drops, after: Drops) -> bool {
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

/// The [`StackFrame::key`] of a call: its start time or, for a placeholder, how many frames it stands for.
#[inline]
pub(super) fn frame_key(catalog: &Catalog, site: SiteId, fields: Fields<'_>, ticks: Ticks) -> u64 {
    match (catalog.site(site).kind == SiteKind::FramesNotKept).then(|| fields.get(0)) {
        Some(Some(Datum::Uint(count))) => count,
        _ => ticks.0,
    }
}
