//! Models of the protocols between the recorder's threads. They compile the library's own files over loom's atomics, and
//! loom runs them in every interleaving, with the stale loads that C++11 allows. `core/tests/loom` has those of the rings.
#![allow(dead_code, reason = "the models use only a part of each file")]

#[path = "../../src/capture/backpressure.rs"]
mod backpressure;
#[path = "../../src/capture/callsite_table.rs"]
mod callsite_table;
#[path = "../../src/sync/contention.rs"]
mod contention;
#[path = "../../src/recorder/lifecycle/ending_owner.rs"]
mod ending_owner;
#[path = "../../src/recorder/stream/flush.rs"]
mod flush;
#[path = "../../src/capture/history_intake.rs"]
mod history_intake;
#[path = "../../src/capture/slow_calls.rs"]
mod slow_calls;
#[path = "../../src/recorder/lifecycle/state.rs"]
mod state;
#[path = "../../src/waker.rs"]
mod waker;

mod atomic;
mod sys;
mod capture {
    pub(crate) use crate::wakers::wakes;
}
use locks::records;

mod callsites;
mod dump_queue;
mod endings;
mod history;
mod lifecycle;
mod locks;
mod wakers;
mod writer_thread;
