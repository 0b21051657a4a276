//! Who gets which chunk. These are not in `ring`, whose every test would also be built over the model checker.

use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::Producer;

use super::*;

const STRIDE: usize = 2;

/// An allocator, and threads that take turns on the test's own.
struct Threads {
    allocator: ChunkAllocator,
    running: Vec<Option<(Producer<'static>, ChunkIndex)>>,
    claims: u64,
}

impl Threads {
    fn new(chunks: usize, rings: usize) -> Threads {
        let words = memory::Mapping::anonymous(chunks * STRIDE).unwrap().leak();
        let allocator = ChunkAllocator::new(Pool::new(words, STRIDE, Box::leak(Box::default()), rings));
        Threads { allocator, running: (0..rings).map(|_| None).collect(), claims: 0 }
    }

    fn claim(&mut self, ring: u32) -> Result<ChunkIndex, Dropped> {
        self.claims += 1;
        self.allocator.claim(RingIndex(ring), self.claims)
    }

    /// Goes on in `next`, and marks it with `thread`.
    fn switch(&mut self, ring: u32, thread: u64, next: ChunkIndex) {
        assert!(self.running.iter().flatten().all(|(_, current)| *current != next), "{next:?} has two owners");
        let running = &mut self.running[ring as usize];
        let (producer, last) = running.take().map_or((Producer::new(), None), |(old, last)| (old, Some(last)));
        producer.switch_to(self.allocator.pool.chunk(next), |words| {
            words[1].store(thread, Relaxed);
            STRIDE
        });
        self.allocator.pool.advance(RingIndex(ring), last, next);
        *running = Some((producer, next));
    }

    fn fill(&mut self, ring: u32, thread: u64, chunks: usize) {
        for _ in 0..chunks {
            let next = self.claim(ring).unwrap();
            self.switch(ring, thread, next);
        }
    }

    fn end(&mut self, ring: u32) {
        let (producer, last) = self.running[ring as usize].take().unwrap();
        producer.seal();
        self.allocator.pool.retire(RingIndex(ring), last);
    }

    /// How many chunks still hold what `thread` wrote.
    fn held(&self, thread: u64) -> usize {
        let pool = &self.allocator.pool;
        pool.words(0..pool.used()).chunks(STRIDE).filter(|chunk| chunk[1].load(Relaxed) == thread).count()
    }
}

#[test]
fn quiet_rings_keep_their_chunks_beside_a_busy_one() {
    let mut threads = Threads::new(64, 4);
    (0..3).zip([1, 2, 9]).for_each(|(ring, chunks)| threads.fill(ring, ring.into(), chunks));
    threads.fill(3, 3, 5000);
    assert_eq!([0, 1, 2, 3].map(|thread| threads.held(thread)), [1, 2, 9, 52]);
}

#[test]
fn a_quiet_ring_keeps_its_chunks_while_threads_come_and_go() {
    let mut threads = Threads::new(128, 3);
    threads.fill(0, 0, 20);
    for thread in 2..500 {
        threads.fill(1, 1, 30);
        threads.fill(2, thread, 10);
        threads.end(2);
    }
    assert_eq!(threads.held(0), 20);
}

#[test]
fn two_busy_rings_even_out_whatever_their_pace() {
    let mut threads = Threads::new(100, 2);
    threads.fill(0, 0, 300);
    for _ in 0..100 {
        threads.fill(0, 0, 10);
        threads.fill(1, 1, 1);
    }
    assert_eq!([threads.held(0), threads.held(1)], [50, 50]);
}

#[test]
fn ended_threads_keep_their_quota_and_the_latest_keep_it() {
    let mut threads = Threads::new(64, 2);
    threads.fill(0, 0, 200);
    for thread in 1..=10 {
        threads.fill(1, thread, 3);
        threads.end(1);
        threads.fill(0, 0, 200);
    }
    assert_eq!(Vec::from_iter((0..=10).map(|thread| threads.held(thread))), [56, 0, 0, 0, 0, 0, 0, 1, 1, 3, 3]);
}

#[test]
fn a_newcomer_spares_ended_threads_while_some_ring_has_plenty() {
    let mut threads = Threads::new(64, 64);
    threads.fill(0, 100, 3);
    threads.end(0);
    threads.fill(0, 0, 200);
    (1..58).for_each(|ring| threads.fill(ring, ring.into(), 1));
    assert_eq!([threads.held(100), threads.held(0)], [3, 4]);
}

#[test]
fn current_chunks_are_never_taken() {
    let mut threads = Threads::new(3, 4);
    (0..3).for_each(|ring| threads.fill(ring, ring.into(), 1));
    assert_eq!([0, 3].map(|ring| threads.claim(ring)), [Err(Dropped::NoRoom); 2]);
    assert_eq!(threads.allocator.pool.claim_sealed(RingIndex(0), Reuse::Saved, 0), Err(Refusal::Exhausted));
    threads.end(1);
    assert_eq!(threads.claim(3), Ok(ChunkIndex(1)));
}

#[test]
fn a_thread_that_may_wait_waits_for_a_chunk_that_is_changing_hands() {
    let mut threads = Threads::new(3, 2);
    (0..2).for_each(|ring| threads.fill(ring, ring.into(), 1));
    let spare = threads.claim(0).unwrap();
    let claim = |threads: &Threads| threads.allocator.pool.claim_sealed(RingIndex(1), Reuse::Saved, 0);
    assert_eq!(claim(&threads), Err(Refusal::Unsaved));
    threads.switch(0, 0, spare);
    assert_eq!(claim(&threads), Err(Refusal::Unsaved));
    threads.allocator.chunk_saved(ChunkIndex(0), 1);
    assert_eq!(claim(&threads), Ok(ChunkIndex(0)));
}

#[test]
fn nothing_is_reused_while_frozen() {
    let mut threads = Threads::new(2, 1);
    threads.allocator.freeze();
    threads.fill(0, 0, 2);
    assert_eq!(threads.claim(0), Err(Dropped::Crashing));
    threads.allocator.thaw();
    assert_eq!(threads.claim(0), Ok(ChunkIndex(0)));
}

#[cfg(target_os = "linux")]
#[test]
fn the_pool_takes_what_memory_there_is() {
    // As large as any page. Pages past the end of a file are refused as those of a full file system are.
    const BYTES: usize = 64 << 10;
    let file = tempfile::tempfile().unwrap();
    file.set_len(10 * BYTES as u64).unwrap();
    let words = memory::Mapping::shared(&file).unwrap().leak();
    file.set_len(3 * BYTES as u64).unwrap();
    // An emulator may be unable to refuse.
    let can_refuse = !memory::commit_pages(words);
    let allocator = ChunkAllocator::new(Pool::new(words, BYTES / 8, Box::leak(Box::default()), 1));
    assert_eq!(allocator.grow_ahead(), !can_refuse);
    assert_eq!(std::iter::from_fn(|| allocator.claim_fresh()).count(), if can_refuse { 3 } else { 10 });
}
