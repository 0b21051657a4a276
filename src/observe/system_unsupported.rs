//! What stands in for `system.rs` on platforms that have no `/proc`.

use aftertrace_core::wire::observed::{Gap, Reading};

use super::sample_ring::{Level, Step};
use super::stacks::Stacks;
use crate::capture::shared::Shared;

pub(super) struct System;

impl System {
    pub(super) fn new(
        shared: &Shared,
        _takes_vitals: bool,
        _stacks: Option<&Stacks>,
        _has_own_descriptors: bool,
    ) -> System {
        shared.live.note_gap(Gap::NoProc);
        System
    }

    pub(super) fn read_vitals(&mut self, _level: Level, _reading: &mut Reading) {}

    pub(super) fn sample_threads(&mut self) {}

    pub(super) fn check_threads(&mut self, _step: Step) {}
}
