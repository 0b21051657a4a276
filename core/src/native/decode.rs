//! Frames in, records out: threads are merged by time, as far as the last watermark.

use std::collections::HashMap;

use super::emit::Emitter;
use super::frames::Frame;
use super::track::{Piece, Track};
use super::{FORMAT, describe};
use crate::ring::FrameSink;
use crate::trace::{Batch, Catalog, Cause, Ending, Error, Kind, LossCause, Nanos, Record, Thread, TimeMerge};
use crate::wire::chunk::{self, Drops, Header, drops_at};
use crate::wire::frame::FrameKind;
use crate::wire::live::thread;
use crate::wire::planes::Planes;
use crate::wire::status::{self, EndingBlock, SyncPoint};
use crate::wire::{ThreadNumber, Ticks, Word, word_at};

/// The most words of pieces that may be unpacked at once: 512 MiB.
const MAX_UNPACKED_WORDS: usize = 1 << 26;
/// Stands for threads of which nothing is left but counts.
const NO_THREAD: ThreadNumber = ThreadNumber(0);

/// TimeMerge the frames of one file into records.
#[derive(Default)]
pub struct Decoder {
    emitter: Emitter,
    planes: Planes,
    /// By thread id.
    tracks: Vec<Track>,
    by_number: HashMap<ThreadNumber, usize>,
    /// The tracks that have had pieces since the last watermark.
    refilled: Vec<usize>,
    /// The tracks that are inside a piece, by the time of their next record.
    due: TimeMerge,
    unpacked_words: usize,
    /// Records up to here can be given out; `None` when they have been.
    horizon: Option<Ticks>,
    /// The last status frame, until the counts in it have been reported.
    status: Option<Vec<Word>>,
    /// The sum over all tracks of `written`, plus what has been reported as lost from threads that are gone.
    written: u64,
    ending: Option<EndingBlock<String>>,
    has_end: bool,
    finished: bool,
}

impl Decoder {
    /// What the ids in the records so far stand for.
    pub fn catalog(&self) -> &Catalog {
        &self.emitter.catalog
    }

    pub(super) fn catalog_mut(&mut self) -> &mut Catalog {
        &mut self.emitter.catalog
    }

    /// Whether there has been an `END` frame.
    pub(super) fn has_end(&self) -> bool {
        self.has_end
    }

    /// Takes the next frame. Call [`fill`](Self::fill) until it says `false` before the one after.
    pub(super) fn accept(&mut self, frame: Frame<'_>) {
        if frame.kind == FrameKind::PIECE {
            return self.accept_piece(frame);
        }
        let mut words = frame.plain.to_vec();
        if frame.packed.is_some_and(|packed| self.planes.unpack(packed, &mut words).is_none()) {
            return self.emitter.catalog.add_damage(frame.offset, "a frame cannot be unpacked");
        }
        let Emitter { catalog, tick_converter, mirrors, .. } = &mut self.emitter;
        match frame.kind {
            FrameKind::STATUS => {
                tick_converter.add(describe::read_status(catalog, &words));
                self.status = Some(words);
            }
            FrameKind::SITES if !describe::read_sites(catalog, &words) => {
                catalog.add_damage(frame.offset, "a site is malformed")
            }
            FrameKind::SYNC => tick_converter.add(SyncPoint::decode(|index| word_at(&words, index))),
            FrameKind::OPEN => mirrors.add(&words),
            FrameKind::OPEN_COMPLETE => mirrors.complete_at = Some(Ticks(word_at(&words, 0))),
            FrameKind::ENDING => self.ending = Some(EndingBlock::decode(&words)),
            FrameKind::WATERMARK => self.horizon = Some(Ticks(word_at(&words, 0))),
            FrameKind::END => self.has_end = true,
            _ => {}
        }
    }

    fn accept_piece(&mut self, frame: Frame<'_>) {
        let Some((header, plain)) = frame.plain.split_at_checked(chunk::HEADER_WORDS) else {
            return self.emitter.catalog.add_damage(frame.offset, "a piece has no header");
        };
        let header = Header::decode(header);
        let index = self.track(header.thread, header.tid);
        let track = &mut self.tracks[index];
        if let Some(thread) = self.emitter.catalog.thread_mut(track.thread).filter(|thread| thread.name.is_empty()) {
            (thread.name, thread.tid) = (header.name(), header.tid);
        }
        self.written = self.written.saturating_add(header.records_after().saturating_sub(track.written));
        track.written = track.written.max(header.records_after());
        track.pieces.push_back(Piece {
            header,
            plain: plain.to_vec(),
            packed: frame.packed.map(<[u8]>::to_vec),
            offset: frame.offset,
        });
        self.refilled.push(index);
    }

    /// The index of a thread's track, which is made if need be.
    fn track(&mut self, number: ThreadNumber, tid: u64) -> usize {
        *self.by_number.entry(number).or_insert_with(|| {
            self.tracks.push(Track::new(self.emitter.catalog.add_thread(Thread::new(number.0, tid, ""))));
            self.tracks.len() - 1
        })
    }

    /// There are no more frames, so all records can be given out.
    pub fn finish(&mut self) {
        self.horizon = Some(Ticks(u64::MAX));
        self.finished = true;
    }

    /// Adds records to `out`. Says `true` if it is full, and `false` if more frames are needed or all is done.
    pub fn fill(&mut self, out: &mut Batch) -> Result<bool, Error> {
        let Some(horizon) = self.horizon else { return Ok(false) };
        self.start_refilled()?;
        while !out.is_full() {
            let mirror = self.emitter.mirrors.next_ticks().filter(|&ticks| ticks <= horizon);
            let limit = mirror.unwrap_or(horizon);
            // A mirror waits for records of its own time, one of which may be the one that it is a copy of.
            if self.due.first().is_some_and(|(ticks, _)| ticks <= limit.0) {
                self.merge(out, limit)?;
            } else if mirror.is_none() {
                self.settle(out);
                return Ok(false);
            } else if let Some(mirror) = self.emitter.mirrors.pop() {
                let index = self.track(mirror.thread, 0);
                self.emitter.mirror(out, self.tracks[index].thread, &mirror);
            }
        }
        Ok(true)
    }

    fn start_refilled(&mut self) -> Result<(), Error> {
        self.emitter.mirrors.sort();
        let mut refilled = std::mem::take(&mut self.refilled);
        refilled.sort_unstable();
        refilled.dedup();
        for index in refilled {
            self.tracks[index].sort();
            if self.tracks[index].next_ticks().is_none() {
                let first = self.next_ticks(index)?;
                self.due.set(index, first.map(|ticks| ticks.0));
            }
        }
        Ok(())
    }

    /// Emits the records up to `limit`, always from the track whose next one is the earliest.
    fn merge(&mut self, out: &mut Batch, limit: Ticks) -> Result<(), Error> {
        let mut turn = self.due.first();
        while let Some((_, thread)) = turn.filter(|&(ticks, _)| ticks <= limit.0 && !out.is_full()) {
            let rival = self.due.first_except(thread);
            let until = rival.map_or(limit, |(ticks, _)| Ticks(ticks).min(limit));
            let next = match self.emitter.run(out, &mut self.tracks[thread], until) {
                None => self.next_ticks(thread)?,
                next => next,
            };
            self.due.set(thread, next.map(|ticks| ticks.0));
            // A thread keeps its turn on a tie, also from one piece to the next.
            turn = next.filter(|&ticks| ticks <= until).map(|ticks| (ticks.0, thread)).or(rival);
        }
        Ok(())
    }

    /// The time of a track's next record, for which its next piece is loaded if need be.
    #[inline]
    fn next_ticks(&mut self, index: usize) -> Result<Option<Ticks>, Error> {
        let track = &mut self.tracks[index];
        while track.next_ticks().is_none() {
            self.unpacked_words -= track.words.len();
            let stack = self.emitter.assembler.stack(track.thread);
            if !track.load(&mut self.emitter.catalog, &mut self.planes, stack) {
                (track.words, track.pieces) = Default::default();
                break;
            }
            self.unpacked_words += track.words.len();
            if self.unpacked_words > MAX_UNPACKED_WORDS {
                return Err(Error::invalid(FORMAT, track.offset, "the pieces that overlap in time take over 512 MiB"));
            }
        }
        Ok(track.next_ticks())
    }

    /// All records up to the horizon are out: what follows them is.
    fn settle(&mut self, out: &mut Batch) {
        self.horizon = None;
        if let Some(status) = self.status.take() {
            self.report_losses(out, &status);
        }
        if self.finished {
            self.emitter.restore_late_values(out);
            self.emitter.end_unvouched_spans(out);
            self.conclude();
        }
    }

    /// Reports the losses that no piece shows: those of running threads since their last piece, and those of threads
    /// that are gone or never had a slot.
    fn report_losses(&mut self, out: &mut Batch, status: &[Word]) {
        let mut running = Vec::new();
        for entry in status.get(status::WORDS..).unwrap_or(&[]).chunks_exact(thread::WORDS) {
            let (number, drops) = (ThreadNumber(word_at(entry, thread::NUMBER)), drops_at(entry, thread::DROPS));
            if drops != Drops::default() || self.by_number.contains_key(&number) {
                let index = self.track(number, word_at(entry, thread::TID));
                let lost = self.tracks[index].report_drops(drops);
                self.push_losses(out, index, lost);
                running.push(index);
            }
        }
        running.sort_unstable();
        let of_running = running.iter().fold(0, |sum: u64, &index| sum.saturating_add(self.tracks[index].written));
        let count =
            word_at(status, status::at::RETIRED_RECORDS).saturating_sub(self.written.saturating_sub(of_running));
        if count > 0 {
            let index = self.track(NO_THREAD, 0);
            let cause = if self.catalog().damage_count() == 0 { LossCause::Overwritten } else { LossCause::Unknown };
            self.written = self.written.saturating_add(count);
            self.push_losses(out, index, [Kind::Lost { count, cause }]);
        }
        let mut drops = drops_at(status, status::at::RETIRED_DROPS);
        if drops != Drops::default() {
            let nobody = self.by_number.get(&NO_THREAD).copied();
            let ended =
                (0..self.tracks.len()).filter(|&index| running.binary_search(&index).is_err() && Some(index) != nobody);
            for index in ended {
                drops = std::array::from_fn(|cause| drops[cause].saturating_sub(self.tracks[index].drops[cause]));
            }
        }
        if drops != Drops::default() {
            let index = self.track(NO_THREAD, 0);
            let lost = self.tracks[index].report_drops(drops);
            self.push_losses(out, index, lost);
        }
    }

    fn push_losses(&mut self, out: &mut Batch, index: usize, losses: impl IntoIterator<Item = Kind>) {
        for lost in losses {
            self.emitter.losses.0 += 1;
            self.emitter.assembler.push(out, Record::new(Nanos(0), self.tracks[index].thread, lost));
        }
    }

    fn conclude(&mut self) {
        let last_sign = EndingBlock { ticks: self.emitter.tick_converter.latest(), ..EndingBlock::default() };
        let EndingBlock { cause, details, ticks, thread, suppressed, location, message } =
            self.ending.take().unwrap_or(last_sign);
        let cause = describe::read_cause(cause, details);
        let goes_on = matches!(cause, Cause::Unrecorded | Cause::Running);
        let at_least = if goes_on { self.emitter.assembler.now() } else { Nanos(0) };
        let time = ticks.map(|ticks| self.emitter.tick_converter.time(ticks).max(at_least));
        let thread = thread.map(|number| self.track(number, 0)).map(|index| self.tracks[index].thread);
        self.emitter.catalog.ending = Ending { cause, time, thread, message, location, suppressed };
    }
}

/// Takes frames straight from the rings.
impl FrameSink for Decoder {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        self.accept(Frame { kind, plain: words, packed: None, offset: 0 });
    }
}
