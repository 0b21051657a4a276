//! Tells `tracing` what the filter wants, and keeps its cache of that up to date.

use aftertrace_core::trace::Level;
use tracing_core::subscriber::{Interest, NoSubscriber};
use tracing_core::{Dispatch, LevelFilter, Metadata};

use super::{log, sites};
use crate::capture::{DynamicSite, installed_filter, on_filter_change};

/// From now on, a change of filter rebuilds the cache. A program that never asks for this keeps its cache untouched.
pub(super) fn follow_filter() {
    static REBUILD: fn() = rebuild;
    on_filter_change(&REBUILD);
}

fn rebuild() {
    // While `tracing` knows of only one subscriber, it asks the calling thread's default instead. On a thread that has
    // none, that would switch every callsite off. Having seen a second, it asks all that are alive.
    drop(Dispatch::new(NoSubscriber::new()));
    tracing_core::callsite::rebuild_interest_cache();
}

#[inline]
pub(super) fn enables(target: &str, level: Level) -> bool {
    installed_filter().is_some_and(|filter| filter.enables(target, level))
}

/// Whether to record a span or event that `tracing` has no cached answer for.
pub(super) fn wants(metadata: &Metadata<'_>) -> bool {
    let wanted = enables(metadata.target(), sites::level(metadata));
    if !wanted && installed_filter().is_some() {
        log::turn_away(metadata);
    }
    wanted
}

/// The answer for `tracing` to cache.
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
