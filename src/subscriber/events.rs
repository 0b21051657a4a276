//! Records `tracing`'s events.

use tracing_core::Event;

use super::slots::Handle;
use super::{fields, log, sites, spans};
use crate::capture::{Active, event_in, outlined};

/// Records the event, if its site is recording. `explicit_parent` is asked only if the event is not contextual.
#[inline(always)]
pub(super) fn record(event: &Event<'_>, explicit_parent: &dyn Fn() -> Option<Handle>) {
    outlined!(|event: &Event<'_>, explicit_parent: &dyn Fn() -> Option<Handle>| -> () {
        record_inline(event, explicit_parent);
    });
}

#[inline(always)]
fn record_inline(event: &Event<'_>, explicit_parent: &dyn Fn() -> Option<Handle>) {
    let metadata = event.metadata();
    if log::is_log_callsite(metadata) {
        log::record(event, spans::parent(event.is_contextual(), explicit_parent));
    } else if let Some(site) = sites::try_find(metadata).or_else(|| sites::find(metadata).map(Active::id)) {
        fields::encoded(
            metadata.fields().len(),
            |visitor| event.record(visitor),
            #[inline(always)]
            |values| event_in(site, spans::parent(event.is_contextual(), explicit_parent), values),
        );
    }
}
