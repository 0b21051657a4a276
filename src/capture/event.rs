//! Recording events. The ids of their sites may carry flags, which only the slow path handles.

use aftertrace_core::wire::record::{kind, site_word};

use super::extended::Extended;
use super::payload::Payload;
use super::site_rules::{NOTABLE, REDACTED, TRIGGER};
use super::span::Parent;
use super::{history, local, redaction, shared};

/// The fast path of [`event`]. It gives `None` if nothing was written.
#[inline(always)]
pub fn try_event(site: u32, values: impl Payload) -> Option<()> {
    if site & (NOTABLE | REDACTED) != 0 {
        return None;
    }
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
        Parent::Contextual => try_event(site, values).unwrap_or_else(|| event_slowly(site, None, values)),
        Parent::Explicit(parent) => event_slowly(site, Some(parent.recorded_id()), values),
    }
}

/// As [`event_in`], and the long history keeps the event whatever its level.
pub(crate) fn kept_event(site: u32, parent: Parent, values: &[u64]) {
    event_in(site | NOTABLE, parent, values);
}

/// `parent` is `None` for the innermost span on the stack.
#[inline(never)]
fn event_slowly(flagged_site: u32, parent: Option<u64>, values: &[u64]) {
    if flagged_site & REDACTED != 0 {
        return redaction::with_fields(flagged_site, values, move |site, values| event_slowly(site, parent, values));
    }
    let site = flagged_site & !(NOTABLE | TRIGGER);
    local::with(1, |local| {
        if flagged_site & NOTABLE != 0 {
            local.count_as_busy();
        }
        let written = match parent {
            None => Extended::new(kind::EVENT, 0, [site_word(site, 0)]).append(local, values),
            Some(parent) => Extended::new(kind::EVENT_IN, 0, [site_word(site, 0), parent]).append(local, values),
        };
        if let Some((record, shared)) = written.zip(shared::get()).filter(|_| flagged_site & NOTABLE != 0) {
            history::keep(local, shared, site, record, None);
            if flagged_site & TRIGGER != 0 {
                history::trigger_dump(local, shared, site, 0);
            }
        }
    });
}
