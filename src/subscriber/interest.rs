//! Tells `tracing` which callsites the filter enables.

use aftertrace_core::trace::Level;
use tracing_core::{Interest, LevelFilter, Metadata};

use super::sites;
use crate::capture::{DynamicSite, installed_filter};

/// Whether to record a span or event that `tracing` has no cached answer for.
pub(super) fn wants(metadata: &Metadata<'_>) -> bool {
    sites::enables(metadata.target(), sites::level(metadata))
}

/// The interest in a callsite, for `tracing` to cache.
pub(super) fn of(metadata: &'static Metadata<'static>) -> Interest {
    if wants(metadata) {
        return Interest::always();
    }
    if installed_filter().is_some() && (metadata.is_span() || metadata.is_event()) {
        sites::state(metadata).map(DynamicSite::turn_away);
    }
    Interest::never()
}

/// The most verbose level that records, or `None` while nothing does.
pub(super) fn level_hint() -> Option<LevelFilter> {
    Some(match installed_filter()?.most_verbose() {
        None => LevelFilter::OFF,
        Some(Level::Error) => LevelFilter::ERROR,
        Some(Level::Warn) => LevelFilter::WARN,
        Some(Level::Info) => LevelFilter::INFO,
        Some(Level::Debug) => LevelFilter::DEBUG,
        Some(Level::Trace) => LevelFilter::TRACE,
    })
}
