//! Records `tracing`'s events.

use tracing_core::Event;

use super::{fields, log, sites};
use crate::capture::{Parent, event_in};

/// Records the event, if its site is recording.
#[inline]
pub(super) fn record(event: &Event<'_>, parent: impl FnOnce() -> Parent) {
    let metadata = event.metadata();
    if log::is_log_callsite(metadata) {
        log::record(event, parent());
    } else if let Some(site) = sites::find(metadata) {
        let write = |values: &[u64]| event_in(site, parent(), values);
        fields::encoded(metadata.fields().len(), |visitor| event.record(visitor), write);
    }
}
