//! What stands for the signal handler on platforms that have none.

use super::panics::Panics;
use super::recording::Recording;

pub(super) const IS_HANDLED: bool = false;

pub(super) trait Current {
    fn get() -> Option<(&'static Recording, &'static Panics, &'static Plan)>;
    fn repair(address: usize) -> bool;
}

pub(super) struct Plan;

impl Plan {
    pub(super) fn new(_: &Recording) -> Plan {
        Plan
    }
}

pub(super) fn watch<C: Current>() {
    let _no_handler_asks = (C::get, C::repair);
}

pub(super) fn yield_to_crash() {}

pub(super) fn forget_crash() {}
