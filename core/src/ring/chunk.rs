//! One chunk: how its single writer commits records, and how anyone copies them out.

use std::cell::Cell;

use super::words::{load_all, store_all};
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU64, fence};
use crate::wire::Word;
use crate::wire::chunk::{Commit, at};

/// A chunk's place in the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChunkIndex(pub u32);

impl ChunkIndex {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A chunk's words, the first of which is its [`Commit`].
#[derive(Clone, Copy)]
pub struct Chunk<'a>(pub &'a [AtomicU64]);

impl Chunk<'_> {
    /// How much is committed now.
    pub fn commit(self) -> Commit {
        // Acquire: pairs with the release in `Producer::publish`.
        Commit(self.0[at::COMMIT].load(Acquire))
    }

    /// Copies as much of what is committed as `into` holds. Gives `None` if the chunk is empty, or was reused meanwhile.
    pub fn read(self, into: &mut [Word]) -> Option<Commit> {
        let commit = self.commit();
        load_all(self.0.get(..commit.words()).filter(|committed| !committed.is_empty())?, into);
        // Acquire: pairs with the release fence in `Chunk::recycle`. A copied word of a later lap implies that the load
        // below sees that lap.
        fence(Acquire);
        *into.first_mut()? = commit.0.to_le_bytes();
        (Commit(self.0[at::COMMIT].load(Relaxed)).lap() == commit.lap()).then_some(commit)
    }

    /// Brings the committed words into the cache. With one load for each line, many lines are on their way at once.
    pub fn prefetch(self) {
        const LINE_WORDS: usize = 8;
        let committed = self.0.iter().take(self.commit().words());
        std::hint::black_box(committed.step_by(LINE_WORDS).fold(0, |all, word| all | word.load(Relaxed)));
    }

    /// Empties a chunk that the caller has just claimed, and publishes the new lap before any of its words change.
    #[inline]
    fn recycle(self) -> Commit {
        let empty = Commit(self.0[at::COMMIT].load(Relaxed)).next_lap();
        self.0[at::COMMIT].store(empty.0, Relaxed);
        // Release: pairs with the acquire fence in `Chunk::read`.
        fence(Release);
        empty
    }
}

/// Words at the end of a chunk's records, which no reader looks at until they are committed.
#[derive(Clone, Copy)]
pub struct Reservation<'a> {
    pub words: &'a [AtomicU64],
    /// Where they are in the chunk.
    pub place: usize,
    chunk: &'a [AtomicU64],
    commit: Commit,
}

/// The writing end of a thread's current chunk. It is for one thread, and has no destructor.
pub struct Producer<'a> {
    /// The chunk, or nothing while no record may be added.
    room: Cell<&'a [AtomicU64]>,
    commit: Cell<Commit>,
    chunk: Cell<&'a [AtomicU64]>,
}

impl Default for Producer<'_> {
    fn default() -> Self {
        Producer::new()
    }
}

impl<'a> Producer<'a> {
    /// A producer with no chunk, and so with no room.
    pub const fn new() -> Producer<'a> {
        Producer { room: Cell::new(&[]), commit: Cell::new(Commit(0)), chunk: Cell::new(&[]) }
    }

    /// The next `words` words of the chunk, if it has room for them.
    #[inline(always)]
    #[expect(clippy::manual_map, reason = "in a debug build `map` is two calls")]
    pub fn reserve(&self, words: usize) -> Option<Reservation<'a>> {
        let (chunk, commit) = (self.room.get(), self.commit.get());
        let place = commit.unsealed_words();
        match chunk.get(place..place + words) {
            Some(words) => Some(Reservation { words, place, chunk, commit }),
            None => None,
        }
    }

    /// Publishes the first `words` words of the last reservation, which make `records` records.
    #[inline(always)]
    pub fn commit(&self, reservation: Reservation<'a>, words: usize, records: u16) {
        self.publish(reservation.chunk, reservation.commit.plus(words, records));
    }

    /// Writes and commits `words`, or says that there is no room.
    #[inline]
    pub fn append<const N: usize>(&self, words: [u64; N], records: u16) -> bool {
        let Some(reservation) = self.reserve(N) else { return false };
        store_all(reservation.words, words);
        self.commit(reservation, N, records);
        true
    }

    #[inline(always)]
    fn publish(&self, chunk: &[AtomicU64], commit: Commit) {
        self.commit.set(commit);
        if let [word, ..] = chunk {
            // Release: pairs with the acquire in `Chunk::commit`.
            word.store(commit.0, Release);
        }
    }

    #[inline]
    pub fn has_room(&self, words: usize) -> bool {
        self.commit.get().words() + words <= self.room.get().len()
    }

    /// The current chunk's words, or none.
    pub fn chunk(&self) -> &'a [AtomicU64] {
        self.chunk.get()
    }

    /// How many records the current chunk has.
    pub fn records(&self) -> u16 {
        self.commit.get().records()
    }

    /// Accepts no more records in this chunk, even those that would fit.
    pub fn close(&self) {
        self.room.set(&[]);
    }

    /// Marks the current chunk as complete, and gives it up.
    #[inline]
    pub fn seal(&self) {
        self.publish(self.chunk.get(), self.commit.get().sealed());
        self.abandon();
    }

    /// Gives up the current chunk without touching it, as a forked child must.
    pub fn abandon(&self) {
        self.close();
        self.chunk.set(&[]);
        self.commit.set(Commit(0));
    }

    /// Seals the current chunk and continues in `next`, which the caller has claimed. First `start` stores the header
    /// and checkpoint of `next`, except the commit word, and gives their length in words.
    pub fn switch_to(&self, next: Chunk<'a>, start: impl FnOnce(&[AtomicU64]) -> usize) {
        let empty = next.recycle();
        let words = start(next.0);
        self.seal();
        self.chunk.set(next.0);
        self.room.set(next.0);
        self.publish(next.0, empty.plus(words, 0));
    }
}
