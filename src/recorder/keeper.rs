//! The thread that looks after the live file. It is apart from the writer thread, which an output can block.

use std::time::Duration;

use super::error::warn;
use crate::record::shared::Shared;
use crate::sys::clock;

const HEARTBEAT: Duration = Duration::from_millis(100);

/// The thread's body: it keeps the clock's sync point fresh, and grows the pool ahead of need.
pub(super) fn run(shared: &'static Shared) {
    let supply = &shared.supply;
    let mut can_grow = true;
    loop {
        let rings = supply.writer_bell.rings();
        shared.beat(clock::sync_point());
        if can_grow && !supply.grow_ahead() {
            can_grow = false;
            warn("there is no more space for the live file; the rings stay smaller, and hold less history");
        }
        supply.writer_bell.wait(rings, HEARTBEAT);
    }
}
