//! Tells `tracing` which callsites the filter enables, and keeps `tracing`'s interest cache up to date.

use aftertrace_core::trace::Level;
use tracing_core::subscriber::{Interest, NoSubscriber};
use tracing_core::{Dispatch, LevelFilter, Metadata};

use super::{log, sites};
use crate::capture::{DynamicSite, installed_filter, on_filter_change};

/// Makes each later change of filter rebuild the interest cache. The cache is left alone in a program that uses neither
/// the subscriber nor the layer.
pub(super) fn follow_filter() {
    static REBUILD: fn() = rebuild;
    on_filter_change(&REBUILD);
}

fn rebuild() {
    // While `tracing` knows of only one subscriber, a rebuild asks the calling thread's default subscriber. On a thread
    // without one, that would disable every callsite. After a second subscriber is created, it asks all live ones.
    drop(Dispatch::new(NoSubscriber::new()));
    tracing_core::callsite::rebuild_interest_cache();
}

/// Whether to record a span or event that `tracing` has no cached answer for.
pub(super) fn wants(metadata: &Metadata<'_>) -> bool {
    let wanted = sites::enables(metadata.target(), sites::level(metadata));
    if !wanted && installed_filter().is_some() {
        log::count_filtered(metadata);
    }
    wanted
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
