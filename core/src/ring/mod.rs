//! The shared memory that threads record into, and how it is read while they do.
//!
//! Everything here is safe code over a slice of atomic words, takes no lock and has no statics. Readers never wait for
//! a writer, which may be dead.
#![forbid(unsafe_code)]

mod chunk;
mod live;
mod open_table;
mod pool;
mod queue;
mod site_table;
mod snapshot;

pub use chunk::{Chunk, Producer};
pub use live::{Live, ThreadSlot};
pub use open_table::{OpenIndex, OpenTable};
pub use pool::{ChunkIndex, Pool, Refusal, Reuse, RingIndex};
pub use site_table::SiteTable;
pub use snapshot::{FrameSink, SCRATCH_WORDS, Snapshot};

use crate::atomic::AtomicU64;
use crate::atomic::Ordering::Relaxed;
use crate::wire::Word;

/// Stores `words` at the start of `into`, as far as they fit. Some later release publishes them.
#[inline(always)]
pub fn store_all(into: &[AtomicU64], words: impl IntoIterator<Item = u64>) {
    into.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
}

/// Copies `from` to the start of `into`, as far as it fits. Some earlier acquire made it visible.
fn load_all(from: &[AtomicU64], into: &mut [Word]) {
    from.iter().zip(into).for_each(|(cell, word)| *word = cell.load(Relaxed).to_le_bytes());
}
