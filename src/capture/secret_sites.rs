//! Which sites may have secret fields.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use aftertrace_core::name_patterns::NamePatterns;
use aftertrace_core::trace::SiteKind;
use aftertrace_core::wire::site;

use super::meta::Meta;
use super::site_rules::REDACTED;

/// The names under which `#[traced]` records a function's result.
const RESULT_FIELDS: [&str; 2] = ["return", "error"];

// These are set before the recording's first filter is installed, which publishes them.
static IS_ON: AtomicBool = AtomicBool::new(false);
static COVERS_RESULTS: AtomicBool = AtomicBool::new(false);

/// Whether anything is redacted. It is for values that are not recorded under a flagged id.
#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// Whether the results of functions need redacting.
#[inline(always)]
pub(super) fn covers_results() -> bool {
    COVERS_RESULTS.load(Relaxed)
}

/// The patterns of one recording, and what is known of its sites. It takes no lock and does not allocate.
pub(super) struct Redaction {
    pub(super) patterns: NamePatterns,
    first_site: u32,
    /// For each site, from the first: [`HAS_NO_SECRET`], and its entry's place plus one, or 0 until that is looked up.
    sites: Box<[AtomicU32]>,
}

pub(super) const HAS_NO_SECRET: u32 = 1 << 31;

impl Redaction {
    /// The site table has `site_words` words.
    pub(super) fn start(patterns: NamePatterns, first_site: u32, site_words: usize) -> Redaction {
        let is_on = patterns.iter().next().is_some();
        IS_ON.store(is_on, Relaxed);
        COVERS_RESULTS.store(RESULT_FIELDS.iter().any(|name| patterns.may_match_from(name)), Relaxed);
        let sites = if is_on { site_words / site::MIN_WORDS } else { 0 };
        Redaction { patterns, first_site, sites: (0..sites).map(|_| AtomicU32::new(0)).collect() }
    }

    /// The flag that the id of this site carries, or 0.
    pub(super) fn flag(&self, meta: &Meta<'_>) -> u32 {
        use SiteKind::{Async, Event, Function, Scope, Span, Struct, Variant};
        let has_values = matches!(meta.kind, Function | Async | Scope | Span | Event | Struct | Variant);
        if has_values && meta.fields.iter().any(|field| self.patterns.may_match_from(field.name)) {
            REDACTED
        } else {
            0
        }
    }

    /// Notes a site that has just been given the id `site`.
    pub(super) fn note_site(&self, site: u32, meta: &Meta<'_>) {
        // The first id stands for all the sites that found the table full.
        if let Some(state) = self.state(site).filter(|_| site != self.first_site && self.flag(meta) == 0) {
            state.fetch_or(HAS_NO_SECRET, Relaxed);
        }
    }

    pub(super) fn state(&self, site: u32) -> Option<&AtomicU32> {
        self.sites.get(site.checked_sub(self.first_site)? as usize)
    }
}
