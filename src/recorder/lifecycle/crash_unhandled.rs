//! What stands in for `crash.rs` on platforms that have no signal handler.

use aftertrace_core::wire::status::EndingBlock;

use super::global::Recorder;

pub(super) const IS_HANDLED: bool = false;

pub(super) fn install(_recorder: &Recorder) {}

pub(super) fn check_for_jump(_recorder: &Recorder) {}

pub(super) fn yield_to_crash() {}

pub(super) fn dump_without_allocating(_ending: &EndingBlock<&str>) -> bool {
    false
}
