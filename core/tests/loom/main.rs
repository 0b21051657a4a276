//! Models of the real ring code, which loom runs in many interleavings and with the stale loads that C++11 allows.

#[allow(dead_code, unused_imports, reason = "the models use only a part of it")]
#[path = "../../src/ring/mod.rs"]
mod ring;
#[allow(dead_code, reason = "the models use only a part of it")]
#[path = "../../src/wire/mod.rs"]
mod wire;

/// What `ring` is built on here.
mod atomic {
    pub(crate) use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
}

mod commit;
mod filter_mailbox;
mod header;
mod observed_table;
mod open_table;
mod overwrite;
mod pool;
mod site_table;
mod support;
