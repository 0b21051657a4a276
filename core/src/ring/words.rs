//! Copying runs of words into and out of shared memory.

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::Relaxed;
use crate::wire::Word;

/// Stores `words` at the start of `into`, as far as they fit. Some later release publishes them.
#[inline(always)]
pub fn store_all(into: &[AtomicU64], words: impl IntoIterator<Item = u64>) {
    into.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
}

/// As [`store_all`], for the fast paths. An array's iterator is not always optimised away.
#[inline(always)]
pub fn store_array<const N: usize>(into: &[AtomicU64; N], words: [u64; N]) {
    let mut index = 0;
    while index < N {
        into[index].store(words[index], Relaxed);
        index += 1;
    }
}

/// Copies `from` to the start of `into`, as far as it fits. Some earlier acquire made it visible.
pub(super) fn load_all(from: &[AtomicU64], into: &mut [Word]) {
    from.iter().zip(into).for_each(|(cell, word)| *word = cell.load(Relaxed).to_le_bytes());
}
