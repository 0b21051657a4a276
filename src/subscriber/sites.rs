//! Maps the metadata of a `tracing` callsite to its site in the recording.

use aftertrace_core::trace::{Level, SiteKind};
use tracing_core::Metadata;

use super::trie::Trie;
use crate::capture::{Active, DynamicSite, FieldMeta, Meta, Name, installed_filter};

/// The sites, keyed by the address of their metadata.
static SITES: Trie<DynamicSite> = Trie::new();

/// The fast path of [`find`]: the id of a site that is known to be recording.
#[inline(always)]
pub(super) fn try_find(metadata: &'static Metadata<'static>) -> Option<u32> {
    SITES.find(key(metadata))?.value.cached_id()
}

/// The site, if it is recording.
#[inline(never)]
pub(super) fn find(metadata: &'static Metadata<'static>) -> Option<Active> {
    state(metadata)?.active(|take| describe(metadata, take))
}

/// The site, for records that the caller has filtered by another target than the site's own.
pub(super) fn find_unfiltered(metadata: &'static Metadata<'static>) -> Option<Active> {
    state(metadata)?.unfiltered(|take| describe(metadata, take))
}

#[inline]
pub(super) fn state(metadata: &'static Metadata<'static>) -> Option<&'static DynamicSite> {
    Some(&SITES.insert(key(metadata))?.value)
}

#[inline(always)]
fn key(metadata: &'static Metadata<'static>) -> u64 {
    std::ptr::from_ref(metadata).addr() as u64
}

/// Whether the recorder's filter enables `target` at `level`. Nothing is enabled while nothing records.
#[inline]
pub(super) fn enables(target: &str, level: Level) -> bool {
    installed_filter().is_some_and(|filter| filter.enables(target, level))
}

pub(super) fn level(metadata: &Metadata<'_>) -> Level {
    match *metadata.level() {
        tracing_core::Level::ERROR => Level::Error,
        tracing_core::Level::WARN => Level::Warn,
        tracing_core::Level::INFO => Level::Info,
        tracing_core::Level::DEBUG => Level::Debug,
        tracing_core::Level::TRACE => Level::Trace,
    }
}

fn describe(metadata: &Metadata<'_>, take: &mut dyn FnMut(&Meta<'_>)) {
    let fields: Vec<_> = metadata.fields().iter().map(|field| FieldMeta::named(field.name())).collect();
    take(&Meta {
        kind: if metadata.is_span() { SiteKind::Span } else { SiteKind::Event },
        name: Name::Literal(name(metadata)),
        target: metadata.target(),
        file: metadata.file().unwrap_or(""),
        line: metadata.line().unwrap_or(0),
        level: level(metadata),
        fields: &fields,
        ..Meta::BLANK
    });
}

/// `tracing` calls an unnamed event `event src/cart.rs:12`. The site stores the file and line anyway, so such an event
/// is named after its target, as consoles show it.
fn name<'a>(metadata: &Metadata<'a>) -> &'a str {
    let place = metadata.name().strip_prefix("event ").zip(metadata.file());
    let unnamed = metadata.is_event() && place.is_some_and(|(place, file)| place.starts_with(file));
    if unnamed { metadata.target() } else { metadata.name() }
}
