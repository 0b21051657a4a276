//! Copying out what is new in the rings, one round at a time.
#![forbid(unsafe_code)]

use std::collections::HashMap;

use crate::outside_time;
use crate::ring::{Chunk, ChunkIndex, FrameSink, Live, SCRATCH_WORDS, Snapshot};
use crate::sys::clock;
use crate::wire::chunk::{self, Commit, HEADER_WORDS, Header};
use crate::wire::frame::FrameKind;
use crate::wire::observed::{State, Topic};
use crate::wire::record::time_after;
use crate::wire::status::SyncPoint;
use crate::wire::{ThreadNumber, Ticks, Word};

/// After this many pieces, the status and all sites are written again, for a reader that meets damage.
const REPEAT_EVERY: usize = 4096;
/// A reader is behind when more than one in this many chunks wait for it.
const BEHIND_SHARE: usize = 8;
/// New observations are copied at most this often.
const OBSERVED_EVERY_NS: u64 = 1_000_000_000;

/// How much of one chunk has been copied.
#[derive(Clone, Copy, Default)]
struct Copied {
    commit: Commit,
    /// The time of the last record copied, if more may follow.
    ticks: Ticks,
}

/// A chunk with something new in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct UncopiedChunk {
    thread: ThreadNumber,
    sequence: u64,
    chunk: ChunkIndex,
    lap: u32,
}

/// How a [`Drain`] tells the recording threads of its own process what it has copied, so that they can reuse it.
pub trait Progress: Sync {
    /// A round is about to look for sealed chunks.
    fn round_started(&self);
    /// All of this lap of a sealed chunk has been copied.
    fn chunk_saved(&self, chunk: ChunkIndex, lap: u32);
    /// A round has copied all that it found.
    fn round_ended(&self);
}

/// A reader's place in the rings.
pub struct Drain {
    live: Live<'static>,
    progress: Option<&'static dyn Progress>,
    /// The chunks that have been used so far.
    chunks: Vec<Chunk<'static>>,
    /// By chunk.
    copied: Vec<Copied>,
    sites_place: usize,
    status: Vec<Word>,
    pieces_since_repeat: usize,
    /// The last round may have had records newer than its watermark.
    owes_watermark: bool,
    /// The state in which each observation was last copied, by topic.
    observed: [Vec<State>; Topic::ALL.len()],
    observed_due_ns: u64,
    scratch: Vec<Word>,
    words: Vec<Word>,
}

impl Drain {
    /// Starts at the oldest record. `progress` is `None` for another process's rings.
    pub fn new(live: Live<'static>, progress: Option<&'static dyn Progress>) -> Drain {
        Drain {
            live,
            progress,
            chunks: Vec::new(),
            copied: Vec::new(),
            sites_place: 0,
            status: Vec::new(),
            pieces_since_repeat: 0,
            owes_watermark: false,
            observed: Default::default(),
            observed_due_ns: 0,
            scratch: vec![[0; 8]; SCRATCH_WORDS],
            words: vec![[0; 8]; chunk::WORDS],
        }
    }

    fn now(&self) -> SyncPoint {
        if self.progress.is_some() { clock::sync_point() } else { outside_time::now(self.live) }
    }

    fn snapshot<'a>(&'a mut self, sink: &'a mut dyn FrameSink) -> Snapshot<'a> {
        Snapshot { live: self.live, scratch: &mut self.scratch, sink }
    }

    /// Gives `sink` every record that was committed before this call. With nothing new, it gives nothing.
    pub fn round(&mut self, sink: &mut dyn FrameSink) {
        if !self.live.is_intact() {
            return;
        }
        self.progress.inspect(|progress| progress.round_started());
        let now = self.now();
        if self.pieces_since_repeat >= REPEAT_EVERY {
            (self.pieces_since_repeat, self.sites_place) = (0, 0);
            self.status.clear();
        }
        let status_is_new = self.copy_status(sink);
        let uncopied = self.find_uncopied();
        if !std::mem::replace(&mut self.owes_watermark, !uncopied.is_empty()) && uncopied.is_empty() && !status_is_new {
            return;
        }
        self.snapshot(sink).words(FrameKind::SYNC, now.encode());
        sink.set_behind(uncopied.len() > self.live.chunk_capacity() / BEHIND_SHARE);
        uncopied.into_iter().for_each(|uncopied| self.copy_piece(sink, uncopied));
        self.progress.inspect(|progress| progress.round_ended());
        if now.monotonic_ns >= self.observed_due_ns {
            self.observed_due_ns = now.monotonic_ns.saturating_add(OBSERVED_EVERY_NS);
            self.copy_observed(sink, |topic| topic == Topic::Gaps);
        }
        self.snapshot(sink).words(FrameKind::WATERMARK, [now.ticks.0]);
    }

    /// The last round: it adds what is still open, and how the recording ended.
    pub fn finish(&mut self, sink: &mut dyn FrameSink) {
        self.round(sink);
        // The output then stops without an ending, as that of a killed process does.
        if !self.live.is_intact() {
            return;
        }
        let now = self.now();
        self.copy_status(sink);
        self.snapshot(sink).open(now.ticks);
        self.find_uncopied().into_iter().for_each(|uncopied| self.copy_piece(sink, uncopied));
        (0..2).for_each(|_| self.snapshot(sink).describe(Some(now), None));
        self.copy_observed(sink, Topic::changes_in_place);
        sink.frame(FrameKind::END, &[]);
    }

    /// Copies the observations that are new, and all of those topics that `repeats` picks.
    fn copy_observed(&mut self, sink: &mut dyn FrameSink, repeats: impl Fn(Topic) -> bool) {
        Snapshot { live: self.live, scratch: &mut self.scratch, sink }.observed(|topic, index, state| {
            let copied = &mut self.observed[topic as usize];
            copied.resize(copied.len().max(index + 1), State::default());
            std::mem::replace(&mut copied[index], state) != state || repeats(topic)
        });
    }

    /// Copies the status if it has changed, and says whether it has.
    fn copy_status(&mut self, sink: &mut dyn FrameSink) -> bool {
        let words = self.snapshot(sink).status();
        let (status, first) = (&self.scratch[..words], self.status.is_empty());
        let changed = status != self.status && self.live.is_intact();
        if changed {
            status.clone_into(&mut self.status);
            (0..=u8::from(first)).for_each(|_| sink.frame(FrameKind::STATUS, status));
        }
        changed
    }

    /// The chunks with something new, each thread's in order and with none left out but those overwritten.
    fn find_uncopied(&mut self) -> Vec<UncopiedChunk> {
        // One scan could pass a chunk just before it is filled, and then find the one after it. A second scan sees all
        // that came before whatever the first one saw.
        let mut newest = HashMap::new();
        for uncopied in self.scan() {
            let sequence = newest.entry(uncopied.thread).or_insert(0);
            *sequence = uncopied.sequence.max(*sequence);
        }
        if newest.is_empty() {
            return Vec::new();
        }
        let mut found: Vec<UncopiedChunk> =
            self.scan().filter(|uncopied| newest.get(&uncopied.thread) >= Some(&uncopied.sequence)).collect();
        found.sort_unstable();
        found
    }

    fn scan(&mut self) -> impl Iterator<Item = UncopiedChunk> {
        self.chunks.extend(self.live.chunks().skip(self.chunks.len()));
        self.copied.resize(self.chunks.len(), Copied::default());
        let chunks = (0..).map(ChunkIndex).zip(&self.chunks).zip(&self.copied);
        chunks.filter(|((_, chunk), copied)| chunk.commit() != copied.commit).filter_map(|((index, chunk), _)| {
            let mut start = [[0; 8]; chunk::at::SEQUENCE + 1];
            let lap = chunk.read(&mut start)?.lap();
            let Header { thread, sequence, .. } = Header::decode(&start);
            Some(UncopiedChunk { thread, sequence, chunk: index, lap })
        })
    }

    fn copy_piece(&mut self, sink: &mut dyn FrameSink, uncopied: UncopiedChunk) {
        let is_whole =
            |commit: &Commit| commit.lap() == uncopied.lap && (HEADER_WORDS..=chunk::WORDS).contains(&commit.words());
        let chunk = self.chunks[uncopied.chunk.index()];
        chunk.prefetch();
        let Some(commit) = chunk.read(&mut self.words).filter(is_whole) else { return };
        if let Some(progress) = self.progress.filter(|_| commit.is_sealed()) {
            progress.chunk_saved(uncopied.chunk, uncopied.lap);
        }
        // Sites are copied after the chunk, so that none it uses is missed, and written before it, twice.
        let place = self.sites_place;
        self.sites_place = self.snapshot(sink).sites(place);
        self.snapshot(sink).sites(place);

        let copied = &mut self.copied[uncopied.chunk.index()];
        let (mut header, mut piece) = (Header::decode(&self.words), &mut self.words[..commit.words()]);
        if copied.commit.lap() == commit.lap() && (1..=commit.words()).contains(&copied.commit.words()) {
            header = Header {
                commit: Commit::default().plus(0, commit.records().saturating_sub(copied.commit.records())),
                records_before: header.records_before.saturating_add(copied.commit.records().into()),
                ticks: copied.ticks,
                checkpoint_words: None,
                cpu: None,
                ..header
            };
            piece = &mut piece[copied.commit.words() - HEADER_WORDS..];
            piece[..HEADER_WORDS].copy_from_slice(&header.encode().map(u64::to_le_bytes));
        }
        let records = piece[HEADER_WORDS..].get(header.checkpoint_words.unwrap_or(0) as usize..).unwrap_or(&[]);
        *copied =
            Copied { commit, ticks: if commit.is_sealed() { Ticks(0) } else { time_after(records, header.ticks) } };
        sink.frame(FrameKind::PIECE, piece);
        self.pieces_since_repeat += 1;
    }
}
