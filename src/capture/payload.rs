//! The values of a record, on their way into the ring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::store_all;

/// Most records have no more words of values than this. For so few, setting up a loop costs more than the copy.
const UNROLLED_WORDS: usize = 8;

/// Values that can be written without running any of the program's code.
pub trait Payload: Copy {
    /// The most words that they take.
    fn max_words(self) -> usize;

    /// Stores them at the start of `into`, which has [`max_words`](Self::max_words), and says how many words they took.
    /// Gives `None` if they turn out to need the encoder.
    fn write(self, into: &[AtomicU64]) -> Option<usize>;
}

/// Values that are already encoded.
impl Payload for &[u64] {
    #[inline(always)]
    fn max_words(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn write(self, into: &[AtomicU64]) -> Option<usize> {
        let into = into.get(..self.len())?;
        #[expect(clippy::needless_range_loop, reason = "a constant range is unrolled")]
        for index in 0..UNROLLED_WORDS {
            let Some(&word) = self.get(index) else { return Some(self.len()) };
            into[index].store(word, Relaxed);
        }
        store_all(&into[UNROLLED_WORDS..], self[UNROLLED_WORDS..].iter().copied());
        Some(self.len())
    }
}

/// No values.
impl Payload for () {
    #[inline(always)]
    fn max_words(self) -> usize {
        0
    }

    #[inline(always)]
    fn write(self, _: &[AtomicU64]) -> Option<usize> {
        Some(0)
    }
}
