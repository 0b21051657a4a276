//! From a callsite's metadata to its site in the recording.

use aftertrace_core::trace::{Level, SiteKind};
use tracing_core::Metadata;

use super::trie::Trie;
use crate::capture::{Active, DynamicSite, FieldMeta, Meta, Name};

/// By the address of the metadata.
static SITES: Trie<DynamicSite> = Trie::new();

/// The site, if it is recording.
#[inline]
pub(super) fn find(metadata: &'static Metadata<'static>) -> Option<Active> {
    state(metadata)?.active(|take| describe(metadata, take))
}

/// The site, for records that the caller has filtered by another target than the site's own.
pub(super) fn find_unfiltered(metadata: &'static Metadata<'static>) -> Option<Active> {
    state(metadata)?.unfiltered(|take| describe(metadata, take))
}

#[inline]
pub(super) fn state(metadata: &'static Metadata<'static>) -> Option<&'static DynamicSite> {
    let key = std::ptr::from_ref(metadata).addr() as u64;
    Some(&SITES.find(key).or_else(|| SITES.insert(key))?.value)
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

/// An event that was given no name is called `event src/cart.rs:12`. The site has that place anyway, so it takes the
/// name of its target, as consoles show it.
fn name<'a>(metadata: &Metadata<'a>) -> &'a str {
    let place = metadata.name().strip_prefix("event ").zip(metadata.file());
    let unnamed = metadata.is_event() && place.is_some_and(|(place, file)| place.starts_with(file));
    if unnamed { metadata.target() } else { metadata.name() }
}
