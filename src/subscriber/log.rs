//! Records of the `log` crate. `tracing-log` sends them all through five callsites, one for each level, with their real
//! target, file and line as fields. Here each such location becomes a site of its own.

use std::cell::Cell;
use std::fmt::Debug;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::trace::{Level, SiteKind};
#[cfg(feature = "log")]
use tracing_core::LevelFilter;
use tracing_core::field::{Field, Visit};
use tracing_core::{Event, Metadata};

use super::trie::{HASH_MULTIPLIER, Trie};
use super::{fields, sites};
use crate::capture::{Active, DynamicSite, FieldMeta, Meta, Name, Parent, event_in, installed_filter};

/// Targets can be made up at run time, so locations are limited. Records from further locations use `tracing-log`'s own
/// callsite, and keep their location as fields.
const MAX_LOCATIONS: usize = 4096;
const TARGET: &str = "log.target";
const QUERY: &str = "log record";
const PROBE_TARGET: &str = "aftertrace::log_probe";

thread_local! {
    /// Whether the logger has passed a query for [`PROBE_TARGET`] on to the recorder.
    static PROBE_ARRIVED: Cell<bool> = const { Cell::new(false) };
}

/// The sites, keyed by a hash of the location and the level.
static LOCATIONS: Trie<DynamicSite> = Trie::new();
static LOCATION_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether this is one of `tracing-log`'s five callsites.
#[inline]
pub(super) fn is_log_callsite(metadata: &Metadata<'_>) -> bool {
    metadata.name() == "log event" && metadata.fields().field(TARGET).is_some()
}

/// Whether `metadata` is what `tracing-log` passes to `enabled`, before a record or for `log_enabled!`.
#[inline]
pub(super) fn is_query(metadata: &Metadata<'_>) -> bool {
    metadata.name() == QUERY
}

/// What a query of `tracing-log` is about.
#[derive(PartialEq, Eq)]
pub(super) enum Query {
    Wanted,
    Unwanted,
    /// The query came from [`raise_max_level`].
    Probe,
}

/// Applies the filter to a query, and counts its target as filtered out if it is.
pub(super) fn on_query(metadata: &Metadata<'_>) -> Query {
    let (target, level) = (metadata.target(), sites::level(metadata));
    if target == PROBE_TARGET {
        PROBE_ARRIVED.set(true);
        Query::Probe
    } else if sites::enables(target, level) {
        Query::Wanted
    } else {
        if installed_filter().is_some() {
            site_at(Hash::of(level).with_text(target)).map(DynamicSite::turn_away);
        }
        Query::Unwanted
    }
}

/// The query that `tracing-log` made for a record with this target, which it sent through `callsite`.
#[cfg(feature = "layer")]
pub(super) fn query<'a>(callsite: &Metadata<'_>, target: &'a str) -> Metadata<'a> {
    let names = &["message", TARGET, "log.module_path", "log.file", "log.line"];
    let fields = tracing_core::field::FieldSet::new(names, callsite.callsite());
    Metadata::new(QUERY, target, *callsite.level(), None, None, None, fields, tracing_core::Kind::EVENT)
}

/// Replaces `target` with the record's own target.
#[cfg(feature = "layer")]
pub(super) fn copy_target(event: &Event<'_>, target: &mut String) {
    each_part(event, |part| {
        if let Part::Target(text) = part {
            text.clone_into(target);
        }
    });
}

/// Raises `log`'s maximum level along with `tracing`'s, which `tracing-subscriber` copies only once, in its `init`.
///
/// The level is left alone if the program has set it below `tracing`'s, or if its logger does not forward to the
/// recorder: that logger may rely on the level, and would print more.
#[cfg(feature = "log")]
pub(super) fn raise_max_level(before: LevelFilter, after: LevelFilter) {
    let levels = [LevelFilter::ERROR, LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG, LevelFilter::TRACE];
    let for_log = |filter| log::LevelFilter::iter().nth(levels.iter().filter(|&&level| level <= filter).count());
    let (Some(before), Some(after)) = (for_log(before), for_log(after)) else { return };
    if (before..after).contains(&log::max_level()) {
        PROBE_ARRIVED.set(false);
        log::logger().enabled(&log::Metadata::builder().level(log::Level::Error).target(PROBE_TARGET).build());
        if PROBE_ARRIVED.get() {
            log::set_max_level(after);
        }
    }
}

#[inline(never)]
pub(super) fn record(event: &Event<'_>, parent: Parent) {
    let level = sites::level(event.metadata());
    let (mut hash, mut wanted) = (Hash::of(level), false);
    each_part(event, |part| match part {
        Part::Target(target) => (hash, wanted) = (hash.with_text(target), sites::enables(target, level)),
        Part::File(file) => hash = hash.with_text(file),
        Part::Line(line) => hash = hash.with(line),
    });
    if !wanted {
        return;
    }
    let write = |site: Option<Active>, count, visit: &dyn Fn(&mut dyn Visit)| {
        site.inspect(|&site| fields::encoded(count, visit, |values| event_in(site.id(), parent, values)));
    };
    match site_at(hash) {
        Some(site) => {
            write(site.active(|take| describe(event, take)), 1, &|visitor| event.record(&mut Message(visitor)));
        }
        None => {
            let site = sites::find_unfiltered(event.metadata());
            write(site, event.metadata().fields().len(), &|visitor| event.record(visitor));
        }
    }
}

fn site_at(Hash(hash): Hash) -> Option<&'static DynamicSite> {
    let key = hash.max(1);
    let has_room = || LOCATION_COUNT.fetch_update(Relaxed, Relaxed, |n| (n < MAX_LOCATIONS).then_some(n + 1)).is_ok();
    Some(&LOCATIONS.find(key).or_else(|| has_room().then(|| LOCATIONS.insert(key))?)?.value)
}

fn describe(event: &Event<'_>, take: &mut dyn FnMut(&Meta<'_>)) {
    let (mut target, mut file, mut line) = (String::new(), String::new(), 0);
    each_part(event, |part| match part {
        Part::Target(text) => target = text.to_owned(),
        Part::File(text) => file = text.to_owned(),
        Part::Line(number) => line = number as u32,
    });
    let (name, level) = (Name::Literal(&target), sites::level(event.metadata()));
    let (kind, fields) = (SiteKind::Event, &[FieldMeta::named("message")]);
    take(&Meta { kind, name, target: &target, file: &file, line, level, fields, ..Meta::BLANK });
}

/// One field that says where a record is from.
enum Part<'a> {
    Target(&'a str),
    File(&'a str),
    Line(u64),
}

/// Passes each location field of `event` to `take`, without formatting the message.
fn each_part(event: &Event<'_>, take: impl FnMut(Part<'_>)) {
    struct Parts<F>(F);

    impl<F: FnMut(Part<'_>)> Visit for Parts<F> {
        fn record_str(&mut self, field: &Field, text: &str) {
            match field.name() {
                TARGET => self.0(Part::Target(text)),
                "log.file" => self.0(Part::File(text)),
                _ => {}
            }
        }

        fn record_u64(&mut self, field: &Field, number: u64) {
            if field.name() == "log.line" {
                self.0(Part::Line(number));
            }
        }

        fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
    }

    event.record(&mut Parts(take));
}

/// Passes on only the first field, which is the message.
struct Message<'a>(&'a mut dyn Visit);

impl Visit for Message<'_> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.index() == 0 {
            self.0.record_debug(field, value);
        }
    }
}

#[derive(Clone, Copy)]
struct Hash(u64);

impl Hash {
    fn of(level: Level) -> Hash {
        Hash(0).with(level as u64)
    }

    fn with(self, word: u64) -> Hash {
        let product = u128::from(self.0 ^ word) * u128::from(HASH_MULTIPLIER);
        Hash(product as u64 ^ (product >> 64) as u64)
    }

    fn with_text(self, text: &str) -> Hash {
        aftertrace_core::wire::text::padded(text.as_bytes()).fold(self.with(text.len() as u64), Hash::with)
    }
}
