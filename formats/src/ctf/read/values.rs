//! Converts decoded CTF values to the model's values.

use std::collections::HashMap;
use std::time::Duration;

use aftertrace_core::trace::{Catalog, Datum, Fields, FieldsBuf, Site, SiteId, SiteKind, Text};

use super::decode::Node;
use crate::ctf::comments::{DatumKind, ELLIPSIS, Subject, TypeComment, unescape};
use crate::ctf::tsdl::{Label, TypeId, TypeKind, find_label};

/// Each use of a type copies its names, so a little metadata could otherwise ask for any amount of memory.
const MAX_SITE_BYTES: usize = 64 << 20;

/// The sites that one trace's values have in the catalog.
#[derive(Debug, Default)]
pub(super) struct Sites {
    /// The sites that our writer described, by the ids that they had in the original trace.
    pub(super) described: HashMap<u32, SiteId>,
    /// The sites made for a struct, or for a label of an enum.
    made: HashMap<(TypeId, usize), SiteId>,
    bytes: usize,
}

impl Sites {
    /// Adds a site whose names come from the metadata's types, while there is room.
    pub(super) fn add(&mut self, catalog: &mut Catalog, make: impl FnOnce() -> Site) -> SiteId {
        if self.bytes > MAX_SITE_BYTES {
            return SiteId::UNKNOWN;
        }
        let site = make();
        self.bytes += site.name.len() + site.fields.iter().map(|it| size_of_val(it) + it.name.len()).sum::<usize>();
        if self.bytes > MAX_SITE_BYTES {
            catalog.add_damage(0, "metadata: its names expand to over 64 MiB; the rest are left out");
        }
        catalog.add_site(site)
    }

    pub(super) fn get(&self, id: u32) -> SiteId {
        self.described.get(&id).copied().unwrap_or(SiteId::UNKNOWN)
    }
}

pub(super) struct Converter<'a> {
    pub(super) catalog: &'a mut Catalog,
    pub(super) sites: &'a mut Sites,
    pub(super) out: &'a mut FieldsBuf,
}

impl Converter<'_> {
    pub(super) fn push(&mut self, slot: u16, node: Node<'_>) {
        let comment = node.view.metadata.type_of(node.type_id()).comment.as_deref();
        if comment.and_then(|comment| self.push_commented(slot, node, comment)).is_none() {
            self.push_plain(slot, node);
        }
    }

    /// Adds the members of `node`, in the slots that its type's comment lists.
    pub(super) fn push_members(&mut self, node: Node<'_>, comment: &TypeComment) {
        comment.slots.iter().zip(node.children()).for_each(|(&slot, member)| self.push(slot, member));
    }

    fn push_plain(&mut self, slot: u16, node: Node<'_>) {
        let (metadata, bits) = (node.view.metadata, node.bits());
        let datum = match node.kind() {
            TypeKind::Float(float) if float.bits == 32 => Datum::F32(f32::from_bits(bits as u32)),
            TypeKind::Float(_) => Datum::F64(f64::from_bits(bits)),
            TypeKind::Enum(integer, labels) => {
                let number = if integer.signed { Datum::Int(bits as i64) } else { Datum::Uint(bits) };
                let Some(index) = find_label(labels, integer.number(bits)) else { return self.out.push(slot, number) };
                return self.push_label(slot, node, index, &labels[index], number);
            }
            TypeKind::Integer(integer) if integer.signed => Datum::Int(bits as i64),
            TypeKind::Integer(integer) if integer.hex => Datum::Pointer(bits),
            TypeKind::Integer(_) => Datum::Uint(bits),
            TypeKind::String => Datum::Str(node.bytes().unwrap_or_default().into()),
            TypeKind::Variant(..) => return node.children().for_each(|chosen| self.push(slot, chosen)),
            TypeKind::Array(item, _) => match (node.bytes(), &metadata.type_of(*item).kind) {
                (Some(_), TypeKind::Integer(item)) if item.text => Datum::Str(node.text().unwrap_or_default().into()),
                (Some(bytes), _) => Datum::Bytes(bytes.into()),
                (None, _) => return self.push_items(slot, node, false),
            },
            TypeKind::Struct(members) => {
                let names = members.iter().take(FieldsBuf::MAX_SLOTS).map(|member| metadata.name(member.name));
                let site = self.site(node, 0, || Site::new(SiteKind::Struct, "").with_fields(names));
                let group = self.out.begin(slot, Datum::Struct(site, Fields::EMPTY));
                (0..FieldsBuf::MAX_SLOTS as u16)
                    .zip(node.children())
                    .for_each(|(slot, member)| self.push(slot, member));
                return self.out.end(group, members.len() > FieldsBuf::MAX_SLOTS);
            }
        };
        self.out.push(slot, datum);
    }

    /// A label is a variant. One that covers several numbers has the number as its field.
    fn push_label(&mut self, slot: u16, node: Node<'_>, index: usize, label: &Label, number: Datum<'_>) {
        let is_range = label.first != label.last;
        let site = self.site(node, index, || {
            let site = Site::new(SiteKind::Variant, node.view.metadata.spelling(label.name));
            site.with_fields(is_range.then_some("0")).with_number(label.first as u64)
        });
        let group = self.out.begin(slot, Datum::Variant(site, Fields::EMPTY));
        if is_range {
            self.out.push(0, number);
        }
        self.out.end(group, false);
    }

    fn push_items(&mut self, slot: u16, array: Node<'_>, cut: bool) {
        let group = self.out.begin(slot, Datum::Array(Fields::EMPTY));
        array.children().for_each(|item| self.push(0, item));
        self.out.end(group, cut);
    }

    fn site(&mut self, node: Node<'_>, part: usize, make: impl FnOnce() -> Site) -> SiteId {
        let key = (node.type_id(), part);
        self.sites.made.get(&key).copied().unwrap_or_else(|| {
            let site = self.sites.add(self.catalog, make);
            self.sites.made.insert(key, site);
            site
        })
    }

    /// Adds a value as its type's comment describes it. Returns `None`, and adds nothing, if the comment does not fit.
    fn push_commented(&mut self, slot: u16, node: Node<'_>, comment: &TypeComment) -> Option<()> {
        let Subject::Value(kind) = comment.subject else { return None };
        let part = |index| node.children().nth(index)?.number();
        let wide = || Some(u128::from(part(0)?) | u128::from(part(1)?) << 64);
        let stored = node.bytes().map(|bytes| bytes.strip_suffix(ELLIPSIS).filter(|_| comment.cut).unwrap_or(bytes));
        let string = stored.map(unescape);
        let text = string.as_deref().map(|bytes| Text { bytes, cut: comment.cut });
        let datum = match kind {
            DatumKind::Uint | DatumKind::Int | DatumKind::F32 | DatumKind::F64 | DatumKind::Pointer => return None,
            DatumKind::Null => Datum::Null,
            DatumKind::Elided => Datum::Elided,
            DatumKind::Bool => Datum::Bool(node.number()? != 0),
            DatumKind::Uint128 => Datum::Uint128(wide()?),
            DatumKind::Int128 => Datum::Int128(wide()? as i128),
            DatumKind::Duration => {
                Datum::Duration(Duration::new(part(0)?, part(1).filter(|&it| it < 1_000_000_000)? as u32))
            }
            DatumKind::Flags => Datum::Flags(self.sites.get(comment.site), node.number()?),
            DatumKind::Char => Datum::Char(text?.to_str().chars().next()?),
            DatumKind::Str => Datum::Str(text?),
            DatumKind::Formatted => Datum::Formatted(text?),
            DatumKind::Bytes => Datum::Bytes(Text { bytes: node.children().last()?.bytes()?, cut: comment.cut }),
            DatumKind::Array => return node.children().last().map(|items| self.push_items(slot, items, comment.cut)),
            DatumKind::Wrapper => return node.children().last().map(|inner| self.push(slot, inner)),
            DatumKind::Tuple => Datum::Tuple(Fields::EMPTY),
            DatumKind::Some => Datum::Some(Fields::EMPTY),
            DatumKind::Struct => Datum::Struct(self.sites.get(comment.site), Fields::EMPTY),
            DatumKind::Variant => Datum::Variant(self.sites.get(comment.site), Fields::EMPTY),
        };
        if matches!(kind, DatumKind::Tuple | DatumKind::Some | DatumKind::Struct | DatumKind::Variant) {
            let group = self.out.begin(slot, datum);
            self.push_members(node, comment);
            self.out.end(group, comment.cut);
        } else {
            self.out.push(slot, datum);
        }
        Some(())
    }
}
