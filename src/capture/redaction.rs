//! Keeping the values of secret fields out of the recording.
//!
//! Values are encoded on the stack as usual, and a copy without the secrets goes on to the ring. Only a site or a type
//! that has a field where a pattern can start to match takes this path: its id carries the flag `REDACTED`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use aftertrace_core::name_patterns::{NamePatterns, PLACEHOLDER};
use aftertrace_core::trace::SiteKind;
use aftertrace_core::wire::record::MAX_VALUE_WORDS;
use aftertrace_core::wire::site;

use super::meta::Meta;
use super::redacted_copy::{FieldNames, RedactedCopy};
use super::shared::{self, Shared};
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
    patterns: NamePatterns,
    /// For each site, from the first: [`HAS_NO_SECRET`], and its entry's place plus one, or 0 until that is looked up.
    sites: Box<[AtomicU32]>,
}

const HAS_NO_SECRET: u32 = 1 << 31;

impl Redaction {
    /// The site table has `site_words` words.
    pub(super) fn start(patterns: NamePatterns, site_words: usize) -> Redaction {
        let is_on = patterns.iter().next().is_some();
        IS_ON.store(is_on, Relaxed);
        COVERS_RESULTS.store(RESULT_FIELDS.iter().any(|name| patterns.may_match_from(name)), Relaxed);
        let sites = if is_on { site_words / site::MIN_WORDS } else { 0 };
        Redaction { patterns, sites: (0..sites).map(|_| AtomicU32::new(0)).collect() }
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
    pub(super) fn note_site(&self, shared: &Shared, site: u32, meta: &Meta<'_>) {
        // The first id stands for all the sites that found the table full.
        if let Some(state) = self.state(shared, site).filter(|_| site != shared.first_site() && self.flag(meta) == 0) {
            state.fetch_or(HAS_NO_SECRET, Relaxed);
        }
    }

    fn state(&self, shared: &Shared, site: u32) -> Option<&AtomicU32> {
        self.sites.get(site.checked_sub(shared.first_site())? as usize)
    }
}

impl FieldNames for Shared {
    fn copy_name(&self, site: u32, slot: u16, into: &mut [u8]) -> Option<usize> {
        let state = self.redaction.state(self, site)?;
        let known = (state.load(Relaxed) & !HAS_NO_SECRET).checked_sub(1).map(|place| place as usize);
        let place = known
            .or_else(|| self.sites.place_of(site).inspect(|&place| _ = state.fetch_or(place as u32 + 1, Relaxed)))?;
        let entry = self.sites.entry_at(place)?;
        site::copy_field_name(|index| entry.get(index).map(|word| word.load(Relaxed)), slot, into)
    }
}

/// Whether values that are recorded later for `site` may need redacting.
#[inline(always)]
pub(super) fn applies_to(shared: &Shared, site: u32) -> bool {
    is_on() && shared.redaction.state(shared, site).is_none_or(|state| state.load(Relaxed) & HAS_NO_SECRET == 0)
}

/// Gives `record` the id of `flagged_site` without that flag, and its encoded `fields` without their secrets.
#[cold]
#[inline(never)]
pub(super) fn with_fields<R>(flagged_site: u32, fields: &[u64], record: impl FnOnce(u32, &[u64]) -> R) -> R {
    let mut buffer = [0; MAX_VALUE_WORDS];
    record(flagged_site & !REDACTED, copy(Some(flagged_site), fields, &mut buffer))
}

/// Copies encoded `values` without their secrets, into a `buffer` that is at least as long. They are the fields of `site`,
/// whose id may have flags; or with `None`, the items of a list.
#[inline(never)]
pub(crate) fn copy<'a>(site: Option<u32>, values: &[u64], buffer: &'a mut [u64]) -> &'a [u64] {
    let Some(shared) = shared::get() else { return &[] };
    RedactedCopy::make(&shared.redaction.patterns, shared, site.map(|site| site % site::MAX_SITES), values, buffer)
}

/// The message of a panic or a dump, which counts as a field named `message`.
pub(crate) fn message(text: &str) -> &str {
    if shared::get().is_some_and(|shared| shared.redaction.patterns.matches("message")) { PLACEHOLDER } else { text }
}
