//! The shared memory that threads record into, and how it is read while they do.
//!
//! Everything here is safe code over a slice of atomic words, takes no lock and has no statics. Readers never wait for
//! a writer, which may be dead.
#![forbid(unsafe_code)]

mod chunk;
mod entry_table;
mod filter_mailbox;
mod live;
mod observed_table;
mod open_table;
mod pool;
mod queue;
mod site_table;
mod snapshot;
mod words;

pub use chunk::{Chunk, ChunkIndex, Producer, Reservation};
pub use entry_table::{Entry, EntryTable};
pub use filter_mailbox::{FilterAnswer, FilterMailbox, FilterRequest, Ticket};
pub use live::{Live, ThreadSlot};
pub use observed_table::{Claim, ObservedEntry, ObservedTable};
pub use open_table::{Begin, OpenIndex, OpenTable, SpanMarker};
pub use pool::{Pool, Reuse, RingIndex};
pub use queue::Refusal;
pub use site_table::SiteTable;
pub use snapshot::{FrameSink, SCRATCH_WORDS, Snapshot};
pub use words::{store_all, store_array};
