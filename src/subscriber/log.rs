//! Records of the `log` crate. `tracing-log` sends them all through five callsites, one for each level, with their real
//! target, file and line as fields. Here each such location becomes a site of its own.

use std::fmt::Debug;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::trace::{Level, SiteKind};
use tracing_core::field::{Field, Visit};
use tracing_core::{Event, Metadata};

use super::trie::{HASH_MULTIPLIER, Trie};
use super::{fields, sites};
use crate::capture::{Active, DynamicSite, FieldMeta, Meta, Name, Parent, event_in};

/// Targets can be made up at run time, so locations are limited. Records from further locations use `tracing-log`'s own
/// callsite, and keep their location as fields.
const MAX_LOCATIONS: usize = 4096;
const TARGET: &str = "log.target";

/// The sites, keyed by a hash of the location and the level.
static LOCATIONS: Trie<DynamicSite> = Trie::new();
static LOCATION_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether this is one of `tracing-log`'s five callsites.
#[inline]
pub(super) fn is_log_callsite(metadata: &Metadata<'_>) -> bool {
    metadata.name() == "log event" && metadata.fields().field(TARGET).is_some()
}

/// If `metadata` is what `tracing-log` asks about before it sends a record, counts its target as filtered out.
pub(super) fn count_filtered(metadata: &Metadata<'_>) {
    if metadata.name() == "log record" {
        site_at(Hash::of(sites::level(metadata)).with_text(metadata.target())).map(DynamicSite::turn_away);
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
        site.inspect(|&site| fields::encoded(count, visit, |values| event_in(site, parent, values)));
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
