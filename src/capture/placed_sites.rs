//! Sites for functions that are no macros, and so have no static of their own: one for each place that calls them.

use std::fmt::Arguments;
use std::io::Write;
use std::panic::Location;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::callsite::{Active, DynamicSite};
use super::meta::{Meta, Name};

const SLOT_BITS: u32 = 12;
const PROBES: usize = 32;
const NAME_BYTES: usize = 160;

/// Each site with its key, or 0. The table takes no lock and never allocates, since a lock may guard the allocator.
static SLOTS: [(AtomicU64, DynamicSite); 1 << SLOT_BITS] = [const { (AtomicU64::new(0), DynamicSite::new()) }; _];

/// The site at `place`, if it is recording and the table has room. It is as `template` but for its place and its `name`.
/// `variant` tells apart sites that have one place and one template, as in a generic function.
pub(crate) fn site_at(
    template: &'static Meta<'static>,
    place: Option<&'static Location<'static>>,
    variant: &'static str,
    name: Arguments<'_>,
) -> Option<Active> {
    if cfg!(aftertrace_off) {
        return None;
    }
    let parts = [std::ptr::from_ref(template).addr(), place.map_or(0, |it| std::ptr::from_ref(it).addr())];
    let mix = |key: u64, part: usize| (key.rotate_left(29) ^ part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let key = parts.into_iter().chain([variant.as_ptr().addr(), variant.len()]).fold(0, mix) | 1;
    let first = (key >> (u64::BITS - SLOT_BITS)) as usize;
    let is_own = |stored: &AtomicU64| match stored.load(Relaxed) {
        0 => stored.compare_exchange(0, key, Relaxed, Relaxed).err().is_none_or(|other| other == key),
        found => found == key,
    };
    let (_, site) =
        (first..first + PROBES).map(|index| &SLOTS[index % SLOTS.len()]).find(|(stored, _)| is_own(stored))?;
    site.active(|take| {
        let mut bytes = [0; NAME_BYTES];
        let mut rest = &mut bytes[..];
        let _may_be_cut = rest.write_fmt(name);
        let length = NAME_BYTES - rest.len();
        let name = bytes[..length].utf8_chunks().next().map_or("", |text| text.valid());
        let (file, line) = place.map_or(("", 0), |place| (place.file(), place.line()));
        take(&Meta { name: Name::Literal(name), file, line, ..*template });
    })
}
