//! Recorded values, which are decoded on demand.

use std::borrow::Cow;
use std::time::Duration;

use super::ids::SiteId;
use super::reserved::Reserved;
use crate::wire::value::{Head, Tag};

/// Values nested deeper than this read as [`Datum::Elided`], so that walking a value needs little stack.
const MAX_DEPTH: u8 = 32;

/// The values of a record, or the parts of one value. Each has a slot, which is its index in its site's fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fields<'a> {
    bytes: &'a [u8],
    depth: u8,
    cut: bool,
}

/// One recorded value.
///
/// Later releases may add variants, so a `match` needs a wildcard arm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<'a> {
    /// Nothing, such as `None`.
    Null,
    /// A boolean.
    Bool(bool),
    /// An unsigned integer of up to 64 bits.
    Uint(u64),
    /// A signed integer of up to 64 bits.
    Int(i64),
    /// A `u128`.
    Uint128(u128),
    /// An `i128`.
    Int128(i128),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// A character.
    Char(char),
    /// A string.
    Str(Text<'a>),
    /// What `Debug` or `Display` printed.
    Formatted(Text<'a>),
    /// Bytes that need not be text.
    Bytes(Text<'a>),
    /// An address.
    Pointer(u64),
    /// A length of time.
    Duration(Duration),
    /// A sequence.
    Array(Fields<'a>),
    /// A tuple; `()` has no parts.
    Tuple(Fields<'a>),
    /// `Some`, with one part.
    Some(Fields<'a>),
    /// A struct, which the site names.
    Struct(SiteId, Fields<'a>),
    /// A variant of an enum, which the site names.
    Variant(SiteId, Fields<'a>),
    /// A bit mask, whose flags the site names.
    Flags(SiteId, u64),
    /// A value that was left out, for its size or depth.
    Elided,
    #[doc(hidden)]
    Reserved(Reserved),
}

/// Recorded text or bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Text<'a> {
    /// The bytes that were recorded.
    pub bytes: &'a [u8],
    /// Whether the original was longer.
    pub cut: bool,
}

impl<'a> Text<'a> {
    /// The recorded bytes as text, with U+FFFD for anything that is not UTF-8.
    pub fn to_str(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for Text<'a> {
    fn from(whole: &'a T) -> Text<'a> {
        Text { bytes: whole.as_ref(), cut: false }
    }
}

impl<'a> Fields<'a> {
    /// No values.
    pub const EMPTY: Fields<'static> = Fields::from_bytes(&[]);

    #[doc(hidden)]
    pub const fn from_bytes(bytes: &'a [u8]) -> Fields<'a> {
        Fields { bytes, depth: 0, cut: false }
    }

    #[doc(hidden)]
    pub const fn as_bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Whether there are no values.
    pub const fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    /// Whether more parts followed those that were kept.
    pub const fn is_cut(self) -> bool {
        self.cut
    }

    /// Each value with its slot.
    pub const fn iter(self) -> FieldsIter<'a> {
        FieldsIter(self)
    }

    /// The value in `slot`.
    pub fn get(self, slot: u16) -> Option<Datum<'a>> {
        self.iter().find(|&(found, _)| found == slot).map(|(_, datum)| datum)
    }
}

impl std::fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<'a> IntoIterator for Fields<'a> {
    type Item = (u16, Datum<'a>);
    type IntoIter = FieldsIter<'a>;

    fn into_iter(self) -> FieldsIter<'a> {
        self.iter()
    }
}

/// The values of [`Fields`], each with its slot.
#[derive(Clone, Debug)]
pub struct FieldsIter<'a>(Fields<'a>);

impl<'a> Iterator for FieldsIter<'a> {
    type Item = (u16, Datum<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let (head, rest) = self.0.bytes.split_first_chunk()?;
        let head = Head(u64::from_le_bytes(*head));
        let split = head.body_words().and_then(|words| rest.split_at_checked(words.checked_mul(8)?));
        let (datum, rest) = match split {
            Some((body, rest)) => (decode(head, body, self.0.depth), rest),
            None => (None, &[][..]),
        };
        self.0.bytes = rest;
        Some((head.slot(), datum.unwrap_or(Datum::Elided)))
    }
}

fn decode(head: Head, body: &[u8], depth: u8) -> Option<Datum<'_>> {
    let word = || body.first_chunk().copied().map(u64::from_le_bytes);
    let wide = || body.first_chunk().copied().map(u128::from_le_bytes);
    let text = || Some(Text { bytes: body.get(..head.payload() as usize)?, cut: head.is_cut() });
    let parts = || (depth < MAX_DEPTH).then(|| Fields { bytes: body, depth: depth + 1, cut: head.is_cut() });
    Some(match head.tag()? {
        Tag::Null => Datum::Null,
        Tag::Bool => Datum::Bool(head.payload() != 0),
        Tag::SmallUint => Datum::Uint(head.payload()),
        Tag::SmallInt => Datum::Int(head.signed_payload()),
        Tag::Uint => Datum::Uint(word()?),
        Tag::Int => Datum::Int(word()? as i64),
        Tag::Uint128 => Datum::Uint128(wide()?),
        Tag::Int128 => Datum::Int128(wide()? as i128),
        Tag::F32 => Datum::F32(f32::from_bits(head.payload() as u32)),
        Tag::F64 => Datum::F64(f64::from_bits(word()?)),
        Tag::Char => Datum::Char(char::from_u32(head.payload() as u32)?),
        Tag::Str => Datum::Str(text()?),
        Tag::Formatted => Datum::Formatted(text()?),
        Tag::Bytes => Datum::Bytes(text()?),
        Tag::Pointer => Datum::Pointer(word()?),
        Tag::Duration => Datum::Duration(Duration::new(word()?, head.payload().min(999_999_999) as u32)),
        Tag::Array => Datum::Array(parts()?),
        Tag::Tuple => Datum::Tuple(parts()?),
        Tag::Some => Datum::Some(parts()?),
        Tag::Struct => Datum::Struct(SiteId(head.shape()), parts()?),
        Tag::Variant => Datum::Variant(SiteId(head.shape()), parts()?),
        Tag::Flags => Datum::Flags(SiteId(head.shape()), word()?),
        Tag::Elided => Datum::Elided,
    })
}
