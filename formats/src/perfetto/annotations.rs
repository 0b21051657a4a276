//! Values as Perfetto's debug annotations.

use aftertrace_core::trace::{Catalog, Datum, Fields, SiteId};

use super::proto::{FieldId, Proto};

const NAME_IID: FieldId = FieldId(1);
const BOOL: FieldId = FieldId(2);
const UINT: FieldId = FieldId(3);
const INT: FieldId = FieldId(4);
const DOUBLE: FieldId = FieldId(5);
const STRING: FieldId = FieldId(6);
const POINTER: FieldId = FieldId(7);
const NAME: FieldId = FieldId(10);
const DICT_ENTRY: FieldId = FieldId(11);
const ARRAY_VALUE: FieldId = FieldId(12);
const INTERNED_NAMES: FieldId = FieldId(3);

/// Writes annotations, and interns the names of fields.
#[derive(Debug, Default)]
pub(super) struct Annotations {
    /// The newly interned names, which the current packet must define.
    pub(super) interned: Proto,
    /// By site and slot; 0 until the name is interned.
    name_iids: Vec<Vec<u64>>,
    name_count: u64,
}

impl Annotations {
    /// Defines `iid` as `name` in one of the tables of interned names.
    pub(super) fn intern(&mut self, table: FieldId, iid: u64, name: &str) {
        self.interned.message(table, |entry| {
            entry.uint(FieldId(1), iid);
            entry.bytes(FieldId(2), name.as_bytes());
        });
    }

    /// Writes each of `fields` as an annotation in the protobuf field `id`.
    pub(super) fn fields(&mut self, out: &mut Proto, id: FieldId, catalog: &Catalog, site: SiteId, fields: Fields<'_>) {
        for (slot, datum) in fields {
            out.message(id, |out| {
                match self.name_iid(catalog, site, slot) {
                    Some(iid) => out.uint(NAME_IID, iid),
                    None => out.display(NAME, format_args!("?{slot}")),
                }
                self.value(out, catalog, datum);
            });
        }
        if fields.is_cut() {
            self.named(out, id, catalog, "…", Datum::Elided);
        }
    }

    pub(super) fn named(&mut self, out: &mut Proto, id: FieldId, catalog: &Catalog, name: &str, datum: Datum<'_>) {
        out.message(id, |out| {
            out.bytes(NAME, name.as_bytes());
            self.value(out, catalog, datum);
        });
    }

    /// The interned id of a field's name, or `None` if the field has no name.
    fn name_iid(&mut self, catalog: &Catalog, site: SiteId, slot: u16) -> Option<u64> {
        let slot = usize::from(slot);
        if let Some(&iid @ 1..) = self.name_iids.get(site.index()).and_then(|iids| iids.get(slot)) {
            return Some(iid);
        }
        let fields = &catalog.site(site).fields;
        let name = fields.get(slot).map(|field| &field.name).filter(|name| !name.is_empty())?;
        self.name_count += 1;
        self.intern(INTERNED_NAMES, self.name_count, name);
        self.name_iids.resize_with(self.name_iids.len().max(site.index() + 1), Vec::new);
        let iids = &mut self.name_iids[site.index()];
        iids.resize(iids.len().max(fields.len()), 0);
        iids[slot] = self.name_count;
        Some(self.name_count)
    }

    /// Perfetto's trace processor holds integers as `i64`, turns NaN into null and drops empty containers. Values that
    /// it would change are written as text.
    #[expect(clippy::wildcard_enum_match_arm, reason = "any other value is written as text")]
    fn value(&mut self, out: &mut Proto, catalog: &Catalog, datum: Datum<'_>) {
        match datum {
            Datum::Bool(truth) => out.uint(BOOL, truth.into()),
            Datum::Uint(number) if i64::try_from(number).is_ok() => out.uint(UINT, number),
            Datum::Int(number) => out.uint(INT, number as u64),
            Datum::F32(number) if number.is_finite() => out.fixed(DOUBLE, f64::from(number).to_bits()),
            Datum::F64(number) if number.is_finite() => out.fixed(DOUBLE, number.to_bits()),
            Datum::Pointer(address) => out.uint(POINTER, address),
            Datum::Char(character) => out.display(STRING, character),
            Datum::Str(text) | Datum::Formatted(text) if text.cut => {
                out.display(STRING, format_args!("{}…", text.to_str()));
            }
            Datum::Str(text) | Datum::Formatted(text) => out.bytes(STRING, text.to_str().as_bytes()),
            Datum::Some(parts) => self.value(out, catalog, parts.iter().next().map_or(Datum::Elided, |part| part.1)),
            Datum::Array(parts) | Datum::Tuple(parts) if !parts.is_empty() => {
                for item in parts.iter().map(|(_, item)| item).chain(parts.is_cut().then_some(Datum::Elided)) {
                    out.message(ARRAY_VALUE, |out| self.value(out, catalog, item));
                }
            }
            Datum::Struct(shape, parts) if !parts.is_empty() => self.fields(out, DICT_ENTRY, catalog, shape, parts),
            Datum::Variant(shape, parts) if !parts.is_empty() && !catalog.site(shape).name.is_empty() => {
                self.named(out, DICT_ENTRY, catalog, &catalog.site(shape).name, Datum::Struct(shape, parts));
            }
            _ => out.display(STRING, datum.display(catalog)),
        }
    }
}
