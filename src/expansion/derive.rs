//! The functions that `#[derive(Value)]` calls.

use aftertrace_core::wire::value::Tag;

use crate::capture::Callsite;
use crate::value::{Encoder, Value, Values};

/// Writes a struct, whose `count` fields `fill` adds.
#[inline]
pub fn encode_struct(out: Encoder<'_>, type_site: &'static Callsite, count: usize, fill: impl FnOnce(&mut Values<'_>)) {
    out.shaped(Tag::Struct, type_site, count, fill);
}

/// Writes a variant, whose `count` fields `fill` adds.
#[inline]
pub fn encode_variant(
    out: Encoder<'_>,
    type_site: &'static Callsite,
    count: usize,
    fill: impl FnOnce(&mut Values<'_>),
) {
    out.shaped(Tag::Variant, type_site, count, fill);
}

/// A bit mask: the site that names its flags, and its bits.
pub struct Flags(pub &'static Callsite, pub u64);

impl Value for Flags {
    #[inline]
    fn encode(&self, out: Encoder<'_>) {
        out.flags(self.0, self.1);
    }
}

/// The lowest `count` bytes of `bits`, which undoes the sign extension of a cast.
#[inline(always)]
pub const fn low_bytes(count: usize, bits: u64) -> u64 {
    if count < 8 { bits & ((1 << (8 * count)) - 1) } else { bits }
}
