//! Encodes a record's values as a payload, and works out their shape (their types), which selects the event class.

use std::fmt::Write;

use aftertrace_core::trace::{Catalog, Datum, Fields, FieldsBuf, Site, SiteId, Text};

use crate::ctf::comments::{DatumKind, ELLIPSIS, escape_into};

// A value that is deeper, more varied or bigger than this is written as text.
const MAX_DEPTH: u32 = 8;
const MAX_ITEM_SHAPES: usize = 16;
const MAX_SHAPE_NODES: usize = 2048;
const MAX_PARTS_BYTES: usize = 1 << 20;
/// Text is cut where a payload reaches this size, so that our reader takes every event.
const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// The type of one value in a shape. The nodes of its parts follow it; for an array, one for each distinct item shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TypeNode {
    pub(super) kind: DatumKind,
    pub(super) cut: bool,
    /// babeltrace2 2.0.4 shows a field's previous string in place of an empty one, so empty strings get their own
    /// class.
    pub(super) is_empty_text: bool,
    pub(super) slot: u16,
    pub(super) parts: u16,
    pub(super) site: SiteId,
}

impl TypeNode {
    fn new(kind: DatumKind, cut: bool, slot: u16) -> TypeNode {
        TypeNode { kind, cut, is_empty_text: false, slot, parts: 0, site: SiteId::UNKNOWN }
    }

    /// Makes a shape the same whichever of its strings are empty.
    pub(super) fn ignore_emptiness(shape: &mut [TypeNode]) {
        shape.iter_mut().for_each(|node| node.is_empty_text = false);
    }
}

/// The payload and shape of the current record. The buffers are reused from one record to the next.
#[derive(Debug, Default)]
pub(super) struct Payload {
    pub(super) bytes: Vec<u8>,
    pub(super) shape: Vec<TypeNode>,
    pub(super) values_as_text: u64,
    pub(super) texts_cut: u64,
    /// Where the tag of each item of the unfinished arrays is.
    tags: Vec<usize>,
    printed: String,
}

impl Payload {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.shape.clear();
    }

    /// Adds the values with their types. `None` if there are too many for a class.
    pub(super) fn put_typed(&mut self, catalog: &Catalog, fields: Fields<'_>) -> Option<()> {
        let depth = if fields.as_bytes().len() > MAX_PARTS_BYTES { MAX_DEPTH } else { 0 };
        for (index, (slot, datum)) in fields.iter().enumerate() {
            if index >= FieldsBuf::MAX_SLOTS {
                return None;
            }
            let (bytes, nodes) = (self.bytes.len(), self.shape.len());
            if self.put(slot, datum, depth).is_none() {
                self.bytes.truncate(bytes);
                self.shape.truncate(nodes);
                self.tags.clear();
                self.put_printed(catalog, datum);
                self.shape.push(TypeNode::new(DatumKind::Formatted, false, slot));
            }
        }
        Some(())
    }

    /// Adds the payload of a class that takes any site and values: the names and values as text.
    pub(super) fn put_untyped(&mut self, catalog: &Catalog, site: &Site, fields: Fields<'_>) {
        self.put_string((&site.name).into());
        let kept = fields.iter().take(usize::from(u16::MAX));
        self.bytes.extend_from_slice(&(kept.clone().count() as u32).to_le_bytes());
        for (slot, datum) in kept {
            self.put_string(site.field_name(slot).into());
            self.put_printed(catalog, datum);
        }
    }

    /// Adds a string, and says whether it is cut.
    #[inline]
    pub(super) fn put_string(&mut self, text: Text<'_>) -> bool {
        let text = self.fit(text);
        escape_into(&mut self.bytes, text.bytes);
        if text.cut {
            self.bytes.extend_from_slice(ELLIPSIS);
        }
        self.bytes.push(0);
        text.cut
    }

    #[inline]
    fn fit<'a>(&mut self, text: Text<'a>) -> Text<'a> {
        let room = MAX_PAYLOAD_BYTES.saturating_sub(self.bytes.len());
        if text.bytes.len() <= room {
            return text;
        }
        self.texts_cut += 1;
        Text { bytes: &text.bytes[..room], cut: true }
    }

    fn put_printed(&mut self, catalog: &Catalog, datum: Datum<'_>) {
        let mut printed = std::mem::take(&mut self.printed);
        printed.clear();
        // An error only says that the text has passed the size at which it is cut anyway.
        let _ = write!(Capped(&mut printed), "{}", datum.display(catalog));
        self.put_string((&printed).into());
        self.printed = printed;
        self.values_as_text += 1;
    }

    fn put(&mut self, slot: u16, datum: Datum<'_>, depth: u32) -> Option<()> {
        let node = |kind, cut| TypeNode::new(kind, cut, slot);
        let mut fixed = |kind, bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            node(kind, false)
        };
        let node = match datum {
            Datum::Null => fixed(DatumKind::Null, &[0]),
            Datum::Elided => fixed(DatumKind::Elided, &[0]),
            Datum::Bool(truth) => fixed(DatumKind::Bool, &[truth.into()]),
            Datum::Uint(number) => fixed(DatumKind::Uint, &number.to_le_bytes()),
            Datum::Int(number) => fixed(DatumKind::Int, &number.to_le_bytes()),
            Datum::Uint128(number) => fixed(DatumKind::Uint128, &number.to_le_bytes()),
            Datum::Int128(number) => fixed(DatumKind::Int128, &number.to_le_bytes()),
            Datum::F32(number) => fixed(DatumKind::F32, &number.to_le_bytes()),
            Datum::F64(number) => fixed(DatumKind::F64, &number.to_le_bytes()),
            Datum::Pointer(address) => fixed(DatumKind::Pointer, &address.to_le_bytes()),
            Datum::Flags(site, bits) => TypeNode { site, ..fixed(DatumKind::Flags, &bits.to_le_bytes()) },
            Datum::Duration(time) => {
                fixed(DatumKind::Duration, &time.as_secs().to_le_bytes());
                fixed(DatumKind::Duration, &time.subsec_nanos().to_le_bytes())
            }
            Datum::Char(it) => node(DatumKind::Char, self.put_string(it.encode_utf8(&mut [0; 4]).as_bytes().into())),
            Datum::Str(text) | Datum::Formatted(text) => {
                let kind = if matches!(datum, Datum::Str(_)) { DatumKind::Str } else { DatumKind::Formatted };
                TypeNode { is_empty_text: text.bytes.is_empty(), ..node(kind, self.put_string(text)) }
            }
            Datum::Bytes(text) => {
                let text = self.fit(text);
                self.bytes.extend_from_slice(&(text.bytes.len() as u32).to_le_bytes());
                self.bytes.extend_from_slice(text.bytes);
                node(DatumKind::Bytes, text.cut)
            }
            Datum::Array(items) => return self.put_group(node(DatumKind::Array, false), items, depth),
            Datum::Tuple(parts) => return self.put_group(node(DatumKind::Tuple, false), parts, depth),
            Datum::Some(parts) => return self.put_group(node(DatumKind::Some, false), parts, depth),
            Datum::Struct(site, parts) | Datum::Variant(site, parts) => {
                let kind = if matches!(datum, Datum::Struct(..)) { DatumKind::Struct } else { DatumKind::Variant };
                return self.put_group(TypeNode { site, ..node(kind, false) }, parts, depth);
            }
            Datum::Reserved(never) => never.unreachable(),
        };
        self.shape.push(node);
        Some(())
    }

    fn put_group(&mut self, node: TypeNode, parts: Fields<'_>, depth: u32) -> Option<()> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let at = self.shape.len();
        self.shape.push(TypeNode { cut: parts.is_cut(), ..node });
        let count = if node.kind == DatumKind::Array {
            self.put_items(parts, depth + 1)
        } else {
            self.put_parts(parts, depth + 1)
        };
        self.shape[at].parts = count? as u16;
        (self.shape.len() <= MAX_SHAPE_NODES).then_some(())
    }

    fn put_parts(&mut self, parts: Fields<'_>, depth: u32) -> Option<usize> {
        let count = parts.iter().try_fold(0, |count, (slot, part)| self.put(slot, part, depth).map(|()| count + 1))?;
        if count == 0 {
            // A value without parts is declared as an enum whose only label is its name.
            self.bytes.push(0);
        }
        (count <= FieldsBuf::MAX_SLOTS).then_some(count)
    }

    /// Adds a count and the items, and says how many shapes they have. If several, a tag comes before each item.
    fn put_items(&mut self, items: Fields<'_>, depth: u32) -> Option<usize> {
        let (count_at, first_tag) = (self.bytes.len(), self.tags.len());
        self.bytes.extend_from_slice(&[0; 4]);
        // The n-th distinct shape is from `bounds[n]` to `bounds[n + 1]`.
        let mut bounds = [self.shape.len(); MAX_ITEM_SHAPES + 1];
        let mut shapes = 0;
        for (_, item) in items {
            let tag_at = self.bytes.len();
            self.tags.push(tag_at);
            self.bytes.push(0);
            self.put(0, item, depth)?;
            TypeNode::ignore_emptiness(&mut self.shape[bounds[shapes]..]);
            let newest = &self.shape[bounds[shapes]..];
            let seen = bounds[..=shapes].windows(2).position(|range| self.shape[range[0]..range[1]] == *newest);
            self.bytes[tag_at] = seen.unwrap_or(shapes) as u8;
            if seen.is_some() {
                self.shape.truncate(bounds[shapes]);
            } else {
                shapes += 1;
                *bounds.get_mut(shapes)? = self.shape.len();
            }
        }
        let tags = &self.tags[first_tag..];
        self.bytes[count_at..count_at + 4].copy_from_slice(&(tags.len() as u32).to_le_bytes());
        if shapes == 1 {
            let total = self.bytes.len();
            for (removed, &tag_at) in tags.iter().enumerate() {
                let end = tags.get(removed + 1).copied().unwrap_or(total);
                self.bytes.copy_within(tag_at + 1..end, tag_at - removed);
            }
            self.bytes.truncate(total - tags.len());
        }
        self.tags.truncate(first_tag);
        Some(shapes)
    }
}

/// Takes text until it has more than a payload can hold.
struct Capped<'a>(&'a mut String);

impl Write for Capped<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_PAYLOAD_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}
