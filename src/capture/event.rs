//! Recording events.

use aftertrace_core::wire::record::{kind, site_word};

use super::callsite::Active;
use super::extended::Extended;
use super::local;
use super::span::Parent;

/// Records an event, with encoded values.
#[inline(never)]
pub fn event(site: Active, values: &[u64]) {
    let record = Extended::new(kind::EVENT, 0, [site_word(site.id, 0)], values);
    local::with(1, |local| record.append(local, record.request(), |_| ()));
}

/// Records an event that is part of `parent`.
#[inline]
pub(crate) fn event_in(site: Active, parent: Parent, values: &[u64]) {
    let Parent::Explicit(parent) = parent else { return event(site, values) };
    let record = Extended::new(kind::EVENT_IN, 0, [site_word(site.id, 0), parent.recorded_id()], values);
    local::with(1, |local| record.append(local, record.request(), |_| ()));
}
