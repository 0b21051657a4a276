//! Values that are owned, and can be added to.

use super::fields::{Datum, Fields, Text};
use super::ids::SiteId;
use crate::wire::value::{Head, MAX_PAYLOAD, MAX_SHAPED_WORDS, MAX_SLOTS, Tag, is_small_int};

/// Owned [`Fields`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldsBuf(Vec<u8>);

/// An unfinished compound value. Values pushed between [`FieldsBuf::begin`] and [`FieldsBuf::end`] are its parts.
#[derive(Debug)]
#[must_use = "a group must be ended"]
pub struct Group {
    at: usize,
    head: Head,
}

impl FieldsBuf {
    /// Every slot is below this.
    pub const MAX_SLOTS: usize = MAX_SLOTS;

    /// No values.
    pub const fn new() -> FieldsBuf {
        FieldsBuf(Vec::new())
    }

    /// The values.
    pub fn as_fields(&self) -> Fields<'_> {
        Fields::from_bytes(&self.0)
    }

    /// The memory that the values take, in bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Removes all values.
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds a value. Items of arrays and tuples take slot 0.
    pub fn push(&mut self, slot: u16, datum: Datum<'_>) {
        let mut put = |tag, payload, body: &[u8]| self.put(Head::new(tag, slot, payload), body);
        match datum {
            Datum::Null => put(Tag::Null, 0, &[]),
            Datum::Elided => put(Tag::Elided, 0, &[]),
            Datum::Bool(truth) => put(Tag::Bool, truth.into(), &[]),
            Datum::Uint(number) if number <= MAX_PAYLOAD => put(Tag::SmallUint, number, &[]),
            Datum::Uint(number) => put(Tag::Uint, 0, &number.to_le_bytes()),
            Datum::Int(number) if is_small_int(number) => put(Tag::SmallInt, number as u64, &[]),
            Datum::Int(number) => put(Tag::Int, 0, &number.to_le_bytes()),
            Datum::Uint128(number) => put(Tag::Uint128, 0, &number.to_le_bytes()),
            Datum::Int128(number) => put(Tag::Int128, 0, &number.to_le_bytes()),
            Datum::F32(number) => put(Tag::F32, number.to_bits().into(), &[]),
            Datum::F64(number) => put(Tag::F64, 0, &number.to_le_bytes()),
            Datum::Char(character) => put(Tag::Char, character.into(), &[]),
            Datum::Pointer(address) => put(Tag::Pointer, 0, &address.to_le_bytes()),
            Datum::Duration(time) => put(Tag::Duration, time.subsec_nanos().into(), &time.as_secs().to_le_bytes()),
            Datum::Flags(shape, bits) => put(Tag::Flags, shape.0.into(), &bits.to_le_bytes()),
            Datum::Str(text) => self.put_text(Tag::Str, slot, text),
            Datum::Formatted(text) => self.put_text(Tag::Formatted, slot, text),
            Datum::Bytes(text) => self.put_text(Tag::Bytes, slot, text),
            Datum::Array(parts) => self.put_group(Tag::Array, slot, SiteId::UNKNOWN, parts),
            Datum::Tuple(parts) => self.put_group(Tag::Tuple, slot, SiteId::UNKNOWN, parts),
            Datum::Some(parts) => self.put_group(Tag::Some, slot, SiteId::UNKNOWN, parts),
            Datum::Struct(shape, parts) => self.put_group(Tag::Struct, slot, shape, parts),
            Datum::Variant(shape, parts) => self.put_group(Tag::Variant, slot, shape, parts),
            Datum::Reserved(never) => never.unreachable(),
        }
    }

    /// Adds `outer`, an array, tuple, `Some`, struct or variant, and leaves it open for more parts.
    ///
    /// ```
    /// use aftertrace_core::trace::{Datum, Fields, FieldsBuf};
    ///
    /// let mut values = FieldsBuf::new();
    /// let array = values.begin(0, Datum::Array(Fields::EMPTY));
    /// values.push(0, Datum::Uint(7));
    /// values.end(array, false);
    /// let Some(Datum::Array(items)) = values.as_fields().get(0) else { unreachable!() };
    /// assert_eq!(items.get(0), Some(Datum::Uint(7)));
    /// ```
    pub fn begin(&mut self, slot: u16, outer: Datum<'_>) -> Group {
        let at = self.0.len();
        self.push(slot, outer);
        Group { at, head: Head(self.0[at..].first_chunk().map_or(0, |head| u64::from_le_bytes(*head))) }
    }

    /// Ends a group; `cut` says that parts were left out. A struct or variant of over 8 MiB is elided.
    pub fn end(&mut self, Group { at, head }: Group, cut: bool) {
        let Some(words) = (self.0.len() / 8).checked_sub(at / 8 + 1) else { return };
        let ended = match head.tag() {
            Some(tag @ (Tag::Array | Tag::Tuple | Tag::Some)) => Head::new(tag, head.slot(), words as u64),
            Some(tag @ (Tag::Struct | Tag::Variant)) if words <= MAX_SHAPED_WORDS => {
                Head::shaped(tag, head.slot(), head.shape(), words)
            }
            _ => {
                self.0.truncate(at + 8);
                Head::new(Tag::Elided, head.slot(), 0)
            }
        };
        self.0[at..at + 8].copy_from_slice(&ended.cut_if(cut).0.to_le_bytes());
    }

    /// Adds `newer`, in place of any values in the same slots.
    pub fn update(&mut self, newer: Fields<'_>) {
        let mut replaced = [false; MAX_SLOTS];
        newer.iter().for_each(|(slot, _)| replaced[usize::from(slot)] = true);
        let older = std::mem::take(self);
        let kept = older.as_fields().iter().filter(|&(slot, _)| !replaced[usize::from(slot)]);
        kept.chain(newer).for_each(|(slot, datum)| self.push(slot, datum));
    }

    fn put(&mut self, head: Head, body: &[u8]) {
        self.0.extend_from_slice(&head.0.to_le_bytes());
        self.0.extend_from_slice(body);
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }

    fn put_text(&mut self, tag: Tag, slot: u16, text: Text<'_>) {
        self.put(Head::new(tag, slot, text.bytes.len() as u64).cut_if(text.cut), text.bytes);
    }

    fn put_group(&mut self, tag: Tag, slot: u16, shape: SiteId, parts: Fields<'_>) {
        let group = Group { at: self.0.len(), head: Head::shaped(tag, slot, shape.0, 0) };
        self.put(group.head, parts.as_bytes());
        self.end(group, parts.is_cut());
    }
}

impl From<Fields<'_>> for FieldsBuf {
    #[inline]
    fn from(fields: Fields<'_>) -> FieldsBuf {
        if fields.is_empty() { FieldsBuf::new() } else { FieldsBuf(fields.as_bytes().to_vec()) }
    }
}

/// Puts the values in slots 0, 1 and so on.
impl<'a> FromIterator<Datum<'a>> for FieldsBuf {
    fn from_iter<I: IntoIterator<Item = Datum<'a>>>(data: I) -> FieldsBuf {
        let mut values = FieldsBuf::new();
        (0..MAX_SLOTS as u16).zip(data).for_each(|(slot, datum)| values.push(slot, datum));
        values
    }
}
