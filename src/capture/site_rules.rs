//! What the settings say about sites: which are kept in the long history, and which trigger dumps.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use aftertrace_core::name_patterns::NamePatterns;
use aftertrace_core::trace::conventions::PANIC_TARGET;
use aftertrace_core::trace::{Level, SiteKind};

use super::meta::Meta;

/// A bit in the id of an event's site that sends the event to the slow path, which keeps it in the long history.
pub(super) const NOTABLE: u32 = 1 << 30;
/// A further bit, for a notable event that also triggers a dump.
pub(super) const TRIGGER: u32 = 1 << 29;
/// A bit in the id of any site or type with values, which sends them through [redaction](super::redaction).
pub(super) const REDACTED: u32 = 1 << 28;
/// How many sites can have a `slow` limit by name.
const MAX_SLOW_SITES: usize = 256;

/// A limit in nanoseconds for the calls and spans of this name.
pub(crate) type NamedLimit = (String, u64);

/// Which events trigger a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DumpOn {
    /// No event does.
    #[default]
    Nothing,
    /// Errors.
    Error,
    /// Warnings and errors.
    Warn,
}

/// The rules as the settings give them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RuleSettings {
    /// A call or span that takes this many nanoseconds is kept. With `None`, only events are.
    pub(crate) keep_ns: Option<u64>,
    pub(crate) slow: Vec<NamedLimit>,
    pub(crate) stuck: Vec<NamedLimit>,
    pub(crate) dump_on: DumpOn,
    /// The fields whose values are never recorded.
    pub(crate) redact: NamePatterns,
}

impl Default for RuleSettings {
    fn default() -> RuleSettings {
        RuleSettings {
            keep_ns: Some(10_000_000),
            slow: Vec::new(),
            stuck: Vec::new(),
            dump_on: DumpOn::Nothing,
            redact: NamePatterns::default(),
        }
    }
}

/// The rules, and the sites that they have been found to apply to. It takes no lock and does not allocate.
pub(super) struct SiteRules {
    settings: RuleSettings,
    /// Each site that has a `slow` limit by name, with the limit.
    slow_sites: [(AtomicU32, AtomicU64); MAX_SLOW_SITES],
    slow_site_count: AtomicUsize,
}

impl SiteRules {
    pub(super) fn new(settings: RuleSettings) -> SiteRules {
        let slow_sites = [const { (AtomicU32::new(0), AtomicU64::new(0)) }; MAX_SLOW_SITES];
        SiteRules { settings, slow_sites, slow_site_count: AtomicUsize::new(0) }
    }

    /// Lets `register` add the site, with the limits that the settings give it in place of its own, and gives its id.
    pub(super) fn register(&self, meta: &Meta<'_>, register: impl FnOnce(&Meta<'_>) -> u32) -> u32 {
        let is_timed = !meta.untimed
            && matches!(meta.kind, SiteKind::Function | SiteKind::Scope | SiteKind::Async | SiteKind::Span);
        let limit = |limits: &[NamedLimit]| is_timed.then(|| limit_for(limits, meta)).flatten();
        let (slow_ns, stuck_ns) = (limit(&self.settings.slow), limit(&self.settings.stuck));
        let id = register(&Meta {
            slow_ns: slow_ns.unwrap_or(meta.slow_ns),
            stuck_ns: stuck_ns.unwrap_or(meta.stuck_ns),
            ..*meta
        });
        if let Some(slow_ns) = slow_ns
            && let Some((site, limit)) = self.slow_sites.get(self.slow_site_count.fetch_add(1, Relaxed))
        {
            limit.store(slow_ns, Relaxed);
            // Release: pairs with the acquire in `slow_ns`.
            site.store(id, Release);
        }
        id
    }

    /// The flags that send an event to the long history, and make it a trigger.
    pub(super) fn flags(&self, meta: &Meta<'_>) -> u32 {
        match (meta.kind, meta.level, self.settings.dump_on) {
            // A panic has a dump of its own.
            (SiteKind::Event, ..) if meta.target == PANIC_TARGET => NOTABLE,
            (SiteKind::Event, Level::Error, DumpOn::Error) => NOTABLE | TRIGGER,
            (SiteKind::Event, Level::Error | Level::Warn, DumpOn::Warn) => NOTABLE | TRIGGER,
            (SiteKind::Event, Level::Error | Level::Warn, _) => NOTABLE,
            _ => 0,
        }
    }

    /// The limit that the settings give a site.
    pub(super) fn slow_ns(&self, site: u32) -> Option<u64> {
        let mut listed = self.slow_sites.iter().take(self.slow_site_count.load(Relaxed));
        // Acquire: pairs with the release in `register`.
        listed.find(|(id, _)| id.load(Acquire) == site).map(|(_, limit)| limit.load(Relaxed))
    }

    pub(super) fn keeps(&self, nanoseconds: u64) -> bool {
        self.settings.keep_ns.is_some_and(|keep_ns| nanoseconds >= keep_ns)
    }

    /// No rule applies to a call or span that takes less than this.
    pub(super) fn shortest_ns(&self) -> Option<u64> {
        self.settings.slow.iter().map(|&(_, limit)| limit).chain(self.settings.keep_ns).min()
    }
}

/// The last of `limits` whose name is the site's, or the end of its path. A span's path starts with its target.
fn limit_for(limits: &[NamedLimit], meta: &Meta<'_>) -> Option<u64> {
    let ends_with =
        |path: &str, end: &str| path.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"));
    let name = meta.name.get();
    let is_qualified = |wanted: &str| {
        wanted
            .strip_suffix(name)
            .and_then(|rest| rest.strip_suffix("::"))
            .is_some_and(|module| ends_with(meta.target, module))
    };
    limits.iter().rfind(|(wanted, _)| ends_with(name, wanted) || is_qualified(wanted)).map(|&(_, limit)| limit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Name;

    #[test]
    fn a_name_matches_whole_parts_of_a_path() {
        let matches = |wanted: &str, name| {
            limit_for(&[(wanted.to_owned(), 1)], &Meta { name: Name::Literal(name), target: "shop::db", ..Meta::BLANK })
                .is_some()
        };
        assert!(["save", "Db::save", "shop::db::Db::save"].iter().all(|wanted| matches(wanted, "shop::db::Db::save")));
        assert!(["query", "db::query", "shop::db::query"].iter().all(|wanted| matches(wanted, "query")));
        assert!(!["ave", "Db", "b::save"].iter().any(|wanted| matches(wanted, "shop::db::Db::save")));
        assert!(!["b::query", "web::query", "subquery"].iter().any(|wanted| matches(wanted, "query")));
    }
}
