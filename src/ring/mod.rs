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

pub(crate) use chunk::{Chunk, Producer};
pub(crate) use live::{Live, ThreadSlot};
pub(crate) use open_table::{OpenIndex, OpenTable};
pub(crate) use pool::{ChunkIndex, Pool, Refusal, Reuse, RingIndex};
pub(crate) use site_table::SiteTable;
pub(crate) use snapshot::{FrameSink, SCRATCH_WORDS, Snapshot};

use crate::sync::{AtomicU64, Ordering::Relaxed};
use crate::wire::Word;

/// Stores `words` at the start of `into`, as far as they fit. Some later release publishes them.
#[inline(always)]
pub(crate) fn store_all(into: &[AtomicU64], words: impl IntoIterator<Item = u64>) {
    into.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
}

/// Copies `from` to the start of `into`, as far as it fits. Some earlier acquire made it visible.
fn load_all(from: &[AtomicU64], into: &mut [Word]) {
    from.iter().zip(into).for_each(|(cell, word)| *word = cell.load(Relaxed).to_le_bytes());
}
