//! Recording events.

use aftertrace_core::wire::record::{kind, site_word};

use super::extended::Extended;
use super::local;
use super::payload::Payload;
use super::span::Parent;

/// The fast path of [`event`]. It gives `None` if nothing was written.
#[inline(always)]
pub fn try_event(site: u32, values: impl Payload) -> Option<()> {
    let record = Extended::new(kind::EVENT, 0, [site_word(site, 0)]);
    local::try_with(
        #[inline(always)]
        |local| record.try_append(local, values),
    )
}

/// Records an event, with encoded values.
#[inline(never)]
pub fn event(site: u32, values: &[u64]) {
    event_in(site, Parent::Contextual, values);
}

/// Records an event that is part of `parent`.
#[inline(always)]
pub(crate) fn event_in(site: u32, parent: Parent, values: &[u64]) {
    match parent {
        Parent::Contextual => try_event(site, values).unwrap_or_else(|| event_slowly(site, values)),
        Parent::Explicit(parent) => event_with_parent(site, parent.recorded_id(), values),
    }
}

#[cold]
#[inline(never)]
fn event_slowly(site: u32, values: &[u64]) {
    let record = Extended::new(kind::EVENT, 0, [site_word(site, 0)]);
    local::with(1, |local| record.append(local, values));
}

#[inline(never)]
fn event_with_parent(site: u32, parent: u64, values: &[u64]) {
    let record = Extended::new(kind::EVENT_IN, 0, [site_word(site, 0), parent]);
    local::with(1, |local| record.append(local, values));
}
