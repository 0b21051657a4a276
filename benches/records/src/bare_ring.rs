//! The unit of cost: the least that a tracer can do for a timed call.
//!
//! At entry and at exit, a function that is not inlined stores a word and the counter in a thread-local ring of 32 MiB.
//! It has no commit, no open calls and no filter.

use std::cell::Cell;

use crate::clock;

const ENTRIES: usize = (32 << 20) / size_of::<[u64; 2]>();

type Entries = [Cell<[u64; 2]>; ENTRIES];

thread_local! {
    static RING: (Cell<Option<&'static Entries>>, Cell<usize>) = const { (Cell::new(None), Cell::new(0)) };
}

/// Gives the calling thread its ring, with every page touched.
pub fn create() {
    let entries = (&*vec![Cell::new([1, 1]); ENTRIES].leak()).try_into().ok();
    RING.with(|(ring, _)| ring.set(entries));
}

#[inline(never)]
pub fn store(word: u64) {
    RING.with(|(ring, next)| {
        if let Some(entries) = ring.get() {
            entries[next.replace(next.get().wrapping_add(1)) % ENTRIES].set([word, clock::counter()]);
        }
    });
}
