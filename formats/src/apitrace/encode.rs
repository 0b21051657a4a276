//! Events and their values, with each signature defined at its first use.

use aftertrace_core::trace::{Catalog, Datum, Fields, FieldsBuf, Site, SiteId, SiteKind};

use super::codes::{detail, event, frame, tag};
use super::conventions::{CallKind, Description, RETURN, Shape, SiteIndex};
use super::primitives::EventBytes;

/// A call's place among all calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct CallNumber(pub(super) u64);

/// Builds each event in a buffer of its own, because descriptions of its sites must reach the stream before it.
#[derive(Debug, Default)]
pub(super) struct Encoder {
    /// Whole events.
    pub(super) stream: EventBytes,
    pub(super) event: EventBytes,
    pub(super) calls: u64,
    pub(super) values_left_out: u64,
    /// The number of the thread whose record is being written.
    pub(super) thread: u64,
    indexes: Vec<Option<SiteIndex>>,
    sites: Vec<DescribedSite>,
    /// A bit for each [`Description`], and for each id of a [`Shape`] without a site, that has been defined.
    descriptions: u64,
    shapes: u64,
}

#[derive(Clone, Copy, Debug)]
struct DescribedSite {
    id: SiteId,
    fields: u16,
    /// The slot of the return value; beyond the fields if there is none.
    returned: u16,
    /// A bit for each [`CallKind`], and each of the uses below, that has been defined.
    defined: u64,
}

const AS_FRAME: u64 = 8;
const AS_ENUM: u64 = 9;
const AS_BITMASK: u64 = 10;
const AS_STRUCT: u64 = 11;
const AS_VARIANT: u64 = 12;

/// Sets a bit, and says whether it was clear.
#[inline(always)]
fn first_use(bits: &mut u64, bit: u64) -> bool {
    std::mem::replace(bits, *bits | 1 << bit) & 1 << bit == 0
}

fn field_count(site: &Site) -> u16 {
    site.fields.len().min(FieldsBuf::MAX_SLOTS) as u16
}

impl DescribedSite {
    fn arguments(&self, kind: CallKind) -> u16 {
        if kind == CallKind::Poll { 0 } else { self.fields - u16::from(self.returned < self.fields) }
    }

    fn names<'a>(&self, catalog: &'a Catalog) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let site = catalog.site(self.id);
        (0..self.fields).map(|slot| site.field_name(slot))
    }
}

impl Encoder {
    /// The site's number in the file. A site that has gained fields gets a new number, since a signature cannot change.
    #[inline]
    pub(super) fn index(&mut self, catalog: &Catalog, id: SiteId) -> SiteIndex {
        let id = if catalog.has_site(id) { id } else { SiteId::UNKNOWN };
        match self.indexes.get(id.index()) {
            Some(&Some(index)) if self.sites[index.0 as usize].fields == field_count(catalog.site(id)) => index,
            _ => self.describe_site(catalog, id),
        }
    }

    #[cold]
    fn describe_site(&mut self, catalog: &Catalog, id: SiteId) -> SiteIndex {
        let (site, index) = (catalog.site(id), SiteIndex(self.sites.len() as u64));
        let fields = &site.fields[..usize::from(field_count(site))];
        let returned = fields.iter().position(|field| field.name == RETURN).map_or(u16::MAX, |slot| slot as u16);
        self.sites.push(DescribedSite { id, fields: field_count(site), returned, defined: 0 });
        self.indexes.resize(self.indexes.len().max(id.index() + 1), None);
        self.indexes[id.index()] = Some(index);
        let names: FieldsBuf = fields.iter().map(|field| Datum::Str((&field.name).into())).collect();
        let flags = fields.iter().filter(|_| site.kind == SiteKind::Flags);
        let bits: FieldsBuf = flags.map(|flag| Datum::Uint(flag.number)).collect();
        let values = [
            Datum::Uint(index.0),
            Datum::Str(site.kind.name().into()),
            Datum::Str((&site.name).into()),
            Datum::Str((&site.target).into()),
            Datum::Str((&site.file).into()),
            Datum::Uint(site.line.into()),
            Datum::Str(site.level.name().into()),
            Datum::Bool(site.untimed),
            Datum::Uint(site.number),
            Datum::Array(names.as_fields()),
            Datum::Array(bits.as_fields()),
        ];
        self.describe(catalog, Description::Site, &values);
        index
    }

    /// Adds a whole fake call to the stream. Each value is a scalar, or an array of them.
    pub(super) fn describe(&mut self, catalog: &Catalog, what: Description, values: &[Datum<'_>]) {
        let out = &mut self.stream;
        out.tagged(event::ENTER, self.thread);
        out.uint(what as u64);
        if first_use(&mut self.descriptions, what as u64) {
            let (name, arguments) = what.signature();
            out.signature(name, arguments.iter().copied());
        }
        for (argument, &datum) in (0..).zip(values) {
            out.tagged(detail::ARGUMENT, argument);
            if let Datum::Array(items) = datum {
                out.tagged(tag::ARRAY, items.iter().count() as u64);
                items.iter().for_each(|(_, item)| out.scalar(catalog, item));
            } else {
                out.scalar(catalog, datum);
            }
        }
        out.bytes.extend([detail::FLAGS, detail::FLAG_FAKE, detail::END]);
        out.tagged(event::LEAVE, self.calls);
        out.byte(detail::END);
        self.calls += 1;
    }

    /// Starts an enter event.
    #[inline]
    pub(super) fn enter(&mut self, catalog: &Catalog, index: SiteIndex, kind: CallKind) {
        self.event.tagged(event::ENTER, self.thread);
        self.event.uint(kind.function_id(index));
        let site = &mut self.sites[index.0 as usize];
        if first_use(&mut site.defined, kind as u64) {
            let names = (0..).zip(site.names(catalog)).filter(|&(slot, _)| slot != site.returned);
            let arguments = names.map(|(_, name)| name).take(site.arguments(kind).into());
            self.event.signature(&catalog.site(site.id).name, arguments.chain(kind.extras().iter().copied()));
        }
    }

    /// Ends an enter event.
    #[inline]
    pub(super) fn commit_enter(&mut self) -> CallNumber {
        self.commit();
        self.calls += 1;
        CallNumber(self.calls - 1)
    }

    #[inline]
    pub(super) fn commit(&mut self) {
        self.event.byte(detail::END);
        self.stream.bytes.append(&mut self.event.bytes);
    }

    /// Starts one of the call's extra arguments.
    #[inline]
    pub(super) fn extra(&mut self, index: SiteIndex, kind: CallKind, at: u16) -> &mut EventBytes {
        self.event.tagged(detail::ARGUMENT, (self.sites[index.0 as usize].arguments(kind) + at).into());
        &mut self.event
    }

    #[inline]
    pub(super) fn arguments(&mut self, catalog: &Catalog, index: SiteIndex, kind: CallKind, fields: Fields<'_>) {
        if fields.is_empty() {
            return;
        }
        let site = self.sites[index.0 as usize];
        for (slot, datum) in fields {
            // apitrace stops reading at an argument that the signature lacks.
            if slot >= site.fields || kind == CallKind::Poll {
                self.values_left_out += 1;
                continue;
            }
            if slot == site.returned {
                self.event.byte(detail::RETURNED);
            } else {
                self.event.tagged(detail::ARGUMENT, (slot - u16::from(slot > site.returned)).into());
            }
            self.value(catalog, datum);
        }
    }

    #[inline]
    pub(super) fn backtrace(&mut self, catalog: &Catalog, callers: impl ExactSizeIterator<Item = SiteIndex>) {
        if callers.len() > 0 {
            self.event.tagged(detail::BACKTRACE, callers.len() as u64);
        }
        for index in callers {
            self.event.uint(index.0);
            let site = &mut self.sites[index.0 as usize];
            if first_use(&mut site.defined, AS_FRAME) {
                define_frame(&mut self.event, catalog.site(site.id));
            }
        }
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "`scalar` writes any other value without loss")]
    fn value(&mut self, catalog: &Catalog, datum: Datum<'_>) {
        match datum {
            Datum::Array(parts) | Datum::Tuple(parts) => {
                let items = parts.iter().map(|(_, item)| item).chain(parts.is_cut().then_some(Datum::Elided));
                let count = items.clone().count() as u64;
                if matches!(datum, Datum::Tuple(_)) && count <= Shape::MAX_TUPLE {
                    self.builtin_struct(Shape::Tuple(count), "tuple", (0..count).map(|part| part.to_string()));
                } else {
                    self.event.tagged(tag::ARRAY, count);
                }
                items.for_each(|item| self.value(catalog, item));
            }
            Datum::Some(parts) => {
                self.builtin_struct(Shape::Some, "Option", std::iter::once_with(|| "Some".into()));
                self.value(catalog, parts.iter().next().map_or(Datum::Elided, |(_, part)| part));
            }
            Datum::Variant(shape, parts) if parts.is_empty() && !parts.is_cut() => self.enumerator(catalog, shape),
            Datum::Variant(shape, parts) => self.structure(catalog, shape, parts, true),
            Datum::Struct(shape, parts) => self.structure(catalog, shape, parts, false),
            Datum::Flags(shape, bits) => self.bitmask(catalog, shape, bits),
            _ => self.event.scalar(catalog, datum),
        }
    }

    fn builtin_struct(&mut self, shape: Shape, name: &str, members: impl Iterator<Item = String>) {
        self.event.tagged(tag::STRUCT, shape.id());
        if first_use(&mut self.shapes, shape.id()) {
            self.event.signature(name, members.collect::<Vec<_>>().iter().map(String::as_str));
        }
    }

    fn structure(&mut self, catalog: &Catalog, shape: SiteId, parts: Fields<'_>, variant: bool) {
        let index = self.index(catalog, shape);
        let (id, usage) = if variant { (Shape::Variant(index), AS_VARIANT) } else { (Shape::Struct(index), AS_STRUCT) };
        self.event.tagged(tag::STRUCT, id.id());
        let site = &mut self.sites[index.0 as usize];
        if first_use(&mut site.defined, usage) {
            let members = variant.then_some("@variant").into_iter().chain(site.names(catalog));
            self.event.signature(&catalog.site(shape).name, members);
        }
        let members = site.fields;
        if variant {
            self.enumerator(catalog, shape);
        }
        let mut in_order = parts.iter().peekable();
        for slot in 0..members {
            let part = in_order.next_if(|part| part.0 == slot).map(|part| part.1).or_else(|| parts.get(slot));
            self.value(catalog, part.unwrap_or(Datum::Elided));
        }
        self.values_left_out += in_order.filter(|part| part.0 >= members).count() as u64;
    }

    /// A site describes a single variant, so each variant is written as an enum of its own.
    fn enumerator(&mut self, catalog: &Catalog, shape: SiteId) {
        let (index, site) = (self.index(catalog, shape), catalog.site(shape));
        self.event.tagged(tag::ENUM, index.0);
        if first_use(&mut self.sites[index.0 as usize].defined, AS_ENUM) {
            self.event.uint(1);
            self.event.name(&site.name);
            self.event.sint(site.number as i64);
        }
        self.event.sint(site.number as i64);
    }

    fn bitmask(&mut self, catalog: &Catalog, shape: SiteId, bits: u64) {
        let index = self.index(catalog, shape);
        self.event.tagged(tag::BITMASK, index.0);
        if first_use(&mut self.sites[index.0 as usize].defined, AS_BITMASK) {
            // apitrace warns of a flag that has no bits.
            let flags = catalog.site(shape).fields.iter().filter(|flag| flag.number != 0).take(FieldsBuf::MAX_SLOTS);
            self.event.uint(flags.clone().count() as u64);
            for flag in flags {
                self.event.name(&flag.name);
                self.event.uint(flag.number);
            }
        }
        self.event.uint(bits);
    }
}

#[cold]
fn define_frame(out: &mut EventBytes, site: &Site) {
    for (code, text) in [(frame::MODULE, &site.target), (frame::FUNCTION, &site.name), (frame::FILE, &site.file)] {
        if !text.is_empty() {
            out.byte(code);
            out.name(text);
        }
    }
    if site.line != 0 {
        out.tagged(frame::LINE, site.line.into());
    }
    out.byte(frame::END);
}
