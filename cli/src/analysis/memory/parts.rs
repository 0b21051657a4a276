//! Which `Type.field` an address is part of.

use std::collections::HashMap;

use aftertrace_core::trace::{Catalog, Kind, Nanos, Origin, Record, Region, Site, SiteId};
use anyhow::Result;

use super::effect::MemoryEffect;
use super::regions::Regions;
use crate::input::source::TraceSource;

/// A field, a type without fields, a type's padding, or memory with no annotation. Ids are small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartId(u32);

impl PartId {
    pub const UNANNOTATED: PartId = PartId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An annotation that is in force.
#[derive(Clone, Copy)]
struct Annotation {
    start: u64,
    /// The index of its type in `FieldMap::types`.
    layout: u32,
}

/// A type's bytes, cut into parts.
struct TypeLayout {
    size: u64,
    /// The end offset and the part of each stretch of bytes. The offsets rise to the type's size.
    stretches: Vec<(u64, PartId)>,
}

/// Follows a trace's annotations, and maps addresses to the fields that they belong to.
pub struct FieldMap {
    regions: Regions<Annotation>,
    types: Vec<TypeLayout>,
    by_site: HashMap<SiteId, u32>,
    names: Vec<String>,
    by_name: HashMap<String, PartId>,
    /// The annotations and releases of the uncut trace that have yet to be applied, the latest first.
    uncut: Option<Vec<(Nanos, MemoryEffect)>>,
}

impl FieldMap {
    /// A cut by thread, name or duration drops the annotations made outside it. With such a cut, pass the uncut trace
    /// as `whole`: its annotations are read first, and applied at their times. That is impossible in a trace without
    /// times.
    pub fn new(whole: Option<TraceSource<'_>>) -> Result<FieldMap> {
        let mut uncut = Vec::new();
        if let Some(whole) = whole {
            whole.scan(|_, record| uncut.extend(type_change(record.kind).map(|change| (record.time, change))))?;
        }
        uncut.reverse();
        let (types, by_site, by_name) = Default::default();
        let uncut = uncut.first().is_some_and(|&(time, _)| time > Nanos(0)).then_some(uncut);
        Ok(FieldMap { regions: Regions::new(), types, by_site, names: vec!["(not annotated)".into()], by_name, uncut })
    }

    /// Takes the next record. Call this before looking up the record's address.
    #[inline(always)]
    pub fn push(&mut self, catalog: &Catalog, record: &Record<'_>) {
        if self.uncut.is_some() {
            self.catch_up(catalog, record.time);
        } else if let Some(change) = type_change(record.kind) {
            self.apply(catalog, change);
        }
    }

    fn catch_up(&mut self, catalog: &Catalog, now: Nanos) {
        while let Some((_, change)) = self.uncut.as_mut().and_then(|uncut| uncut.pop_if(|(time, _)| *time <= now)) {
            self.apply(catalog, change);
        }
    }

    fn apply(&mut self, catalog: &Catalog, change: MemoryEffect) {
        if let MemoryEffect::Annotate(Region { site, address, count, .. }) = change {
            let layout = self.by_site.get(&site).copied().unwrap_or_else(|| self.add_type(site, catalog.site(site)));
            let end = address.saturating_add(catalog.site(site).number.saturating_mul(count));
            self.regions.add(address..end, Annotation { start: address, layout });
        } else if let MemoryEffect::Release { address, .. } = change {
            self.regions.remove(address);
        }
    }

    /// Adds a type, and returns its index. Where fields overlap, as a union's do, the bytes belong to the first.
    fn add_type(&mut self, id: SiteId, site: &Site) -> u32 {
        let (size, name) = (site.number.max(1), without_paths(&site.name));
        let mut fields: Vec<_> = site.fields.iter().filter(|field| field.number < size).collect();
        fields.sort_by_key(|field| field.number);
        let rest = if fields.is_empty() { "" } else { ".(padding)" };
        let (mut stretches, mut reached) = (Vec::new(), 0);
        let named = fields.iter().flat_map(|field| {
            [(field.number, rest.to_owned()), (field.number.saturating_add(field.size), format!(".{}", field.name))]
        });
        for (end, suffix) in named.chain([(size, rest.to_owned())]) {
            if end.min(size) > reached {
                reached = end.min(size);
                stretches.push((reached, self.part(site.name.clone() + &suffix, name.clone() + &suffix)));
            }
        }
        self.types.push(TypeLayout { size, stretches });
        self.by_site.insert(id, self.types.len() as u32 - 1);
        self.types.len() as u32 - 1
    }

    /// Finds or adds a part. It is shown by its short name, unless another part already has that name.
    fn part(&mut self, full: String, short: String) -> PartId {
        let next = PartId(self.names.len() as u32);
        let part = *self.by_name.entry(full.clone()).or_insert(next);
        if part == next {
            let is_free = *self.by_name.entry(short.clone()).or_insert(next) == next;
            self.names.push(if is_free { short } else { full });
        }
        part
    }

    #[inline(always)]
    pub fn at(&mut self, address: u64) -> PartId {
        let Some(Annotation { start, layout }) = self.regions.find(address) else { return PartId::UNANNOTATED };
        let TypeLayout { size, stretches } = &self.types[layout as usize];
        if let [(_, whole)] = stretches[..] {
            return whole;
        }
        let offset = if size.is_power_of_two() { (address - start) & (size - 1) } else { (address - start) % size };
        stretches[stretches.partition_point(|&(end, _)| end <= offset)].1
    }

    /// Each part's name, by index.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

/// The record's effect, if the record starts or ends one of the program's own annotations.
#[inline(always)]
fn type_change(kind: Kind) -> Option<MemoryEffect> {
    match MemoryEffect::of(kind) {
        change @ (MemoryEffect::Annotate(Region { origin, .. }) | MemoryEffect::Release { origin, .. }) => {
            (origin == Origin::Annotation).then_some(change)
        }
        MemoryEffect::Access { .. } | MemoryEffect::Lost | MemoryEffect::None => None,
    }
}

/// `Pair<Cart>` for `shop::Pair<shop::cart::Cart>`.
fn without_paths(name: &str) -> String {
    let mut short = String::new();
    for piece in name.split("::") {
        short.truncate(short.trim_end_matches(|c: char| c.is_alphanumeric() || "_{}".contains(c)).len());
        short += piece;
    }
    short
}
