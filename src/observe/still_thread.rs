//! A thread that has not run for a while.

use aftertrace_core::wire::Ticks;

/// A thread whose CPU clock has stood still. It is blocked, or it is waiting for a processor.
#[derive(Clone, Copy)]
pub(super) struct StillThread {
    pub(super) tid: u64,
    pub(super) cpu_ns: u64,
    pub(super) since: Ticks,
    pub(super) until: Ticks,
}
