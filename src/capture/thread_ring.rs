//! One thread's ring: its slot in the thread table, and the chunks that it fills in turn.

use std::sync::atomic::AtomicU64;

use aftertrace_core::ring::{ChunkIndex, Producer, RingIndex, ThreadSlot, store_all};
use aftertrace_core::wire::chunk::{self, Dropped, HEADER_WORDS, Header, at};
use aftertrace_core::wire::record::MAX_VALUE_WORDS;

use super::shared::Shared;
use super::stack::{CHECKPOINT_WORDS, Stack};
use super::thread_clock::ThreadClock;
use crate::sys::thread;

// A new chunk has room for the largest checkpoint, a change of time and processor, and the largest record.
const _: () = assert!(HEADER_WORDS + CHECKPOINT_WORDS + 4 + (4 + MAX_VALUE_WORDS) <= chunk::WORDS);

/// The ring of a thread that has a slot.
pub(super) struct ThreadRing {
    pub(super) shared: &'static Shared,
    pub(super) ring: RingIndex,
    slot: ThreadSlot<'static>,
    chunk: Option<ChunkIndex>,
    /// The header of the current chunk.
    pub(super) header: Header,
}

impl ThreadRing {
    /// Takes a slot for the calling thread, if one is free.
    pub(super) fn join(shared: &'static Shared, may_allocate: bool) -> Option<ThreadRing> {
        let tid = thread::tid();
        let (ring, slot, number) = shared.live.claim_thread(tid, || shared.next_thread())?;
        let header = Header {
            thread: number,
            tid,
            name: thread::with_name(may_allocate, Header::encode_name),
            ..Header::default()
        };
        Some(ThreadRing { shared, ring, slot, chunk: None, header })
    }

    /// Moves `producer` on to a new chunk, which starts with the checkpoint of `stack`.
    pub(super) fn next_chunk(
        &mut self,
        producer: &Producer<'static>,
        stack: &Stack,
        clock: &ThreadClock,
    ) -> Result<(), Dropped> {
        let allocator = &self.shared.allocator;
        let next = allocator.claim(self.ring, self.header.sequence.wrapping_add(self.header.thread.0 << 32))?;
        let old = producer.chunk();
        self.update_counts(producer);
        self.header.sequence += u64::from(self.chunk.is_some());
        (self.header.ticks, self.header.cpu) = (clock.read().0, clock.cpu());
        clock.set_last(self.header.ticks);
        producer.switch_to(allocator.pool.chunk(next), |new: &[AtomicU64]| {
            let end = stack.checkpoint(old, new, HEADER_WORDS, self.shared.frames_not_kept);
            self.header.checkpoint_words = Some((end - HEADER_WORDS) as u32);
            store_all(&new[1..], self.header.encode().into_iter().skip(1));
            end
        });
        allocator.pool.advance(self.ring, self.chunk, next);
        if self.chunk.replace(next).is_some() {
            allocator.note_sealed();
        }
        Ok(())
    }

    /// Brings the counts up to the end of the current chunk, which is about to be sealed.
    fn update_counts(&mut self, producer: &Producer<'static>) {
        self.header.records_before += u64::from(producer.records());
        self.header.drops = self.slot.drops();
        store_all(producer.chunk().get(at::DROPS..).unwrap_or(&[]), self.header.drops);
    }

    /// Hands back the thread's chunks and its slot.
    pub(super) fn leave(mut self, producer: &Producer<'static>) {
        self.update_counts(producer);
        producer.seal();
        if let Some(last) = self.chunk {
            self.shared.allocator.pool.retire(self.ring, last);
            self.shared.allocator.note_sealed();
        }
        self.shared.live.retire_thread(self.slot, self.header.records_before);
    }
}
