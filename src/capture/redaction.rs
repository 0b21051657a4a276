//! Keeping the values of secret fields out of the recording.
//!
//! Values are encoded on the stack as usual, and a copy without the secrets goes on to the ring. Only a site or a type
//! that has a field where a pattern can start to match takes this path: its id carries the flag `REDACTED`.

use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::name_patterns::PLACEHOLDER;
use aftertrace_core::wire::record::MAX_VALUE_WORDS;
use aftertrace_core::wire::site;

use super::redacted_copy::{FieldNames, RedactedCopy};
use super::secret_sites::HAS_NO_SECRET;
pub(super) use super::secret_sites::covers_results;
pub(crate) use super::secret_sites::is_on;
use super::shared::{self, Shared};
use super::site_rules::REDACTED;

impl FieldNames for Shared {
    fn copy_name(&self, site: u32, slot: u16, into: &mut [u8]) -> Option<usize> {
        let state = self.redaction.state(site)?;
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
    is_on() && shared.redaction.state(site).is_none_or(|state| state.load(Relaxed) & HAS_NO_SECRET == 0)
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
