//! What stands in for `stacks/` where there is no unwinder.

use aftertrace_core::ring::Live;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::observed::Gap;

pub(crate) enum Stacks {}

impl Stacks {
    pub(crate) fn new(live: Live<'static>) -> Option<Stacks> {
        live.note_gap(Gap::NoUnwinder);
        None
    }

    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    pub(crate) fn take_at_signal(&self, _registers: &crate::sys::registers::Registers, _ticks: Ticks) {
        match *self {}
    }

    pub(crate) fn take_at_panic(&self, _ticks: Ticks) {
        match *self {}
    }
}

pub(super) struct BlockedStacks(&'static Stacks);

impl BlockedStacks {
    pub(super) fn new(stacks: &'static Stacks) -> BlockedStacks {
        BlockedStacks(stacks)
    }

    pub(super) fn observe(&mut self, _still: impl Iterator<Item = super::still_thread::StillThread>) {
        match *self.0 {}
    }

    pub(super) fn end_wait(&mut self, _tid: u64) {
        match *self.0 {}
    }
}
