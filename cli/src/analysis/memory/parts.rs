//! Which `Type.field` an address is part of.

use std::collections::HashMap;

use aftertrace_core::trace::{Catalog, Kind, Nanos, Origin, Record, Region, Site, SiteId};
use anyhow::Result;

use super::effect::MemoryEffect;
use super::regions::Regions;
use crate::input::source::Source;

/// A field, a type without fields, a type's padding, or memory with no annotation. Ids are small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Part(u32);

impl Part {
    pub const UNANNOTATED: Part = Part(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An annotation.
#[derive(Clone, Copy)]
struct Typed {
    start: u64,
    /// Its type's place in `Parts::types`.
    shape: u32,
}

/// A type's bytes, cut into parts.
struct Shape {
    size: u64,
    /// Each stretch's end, rising to the size, and its part.
    stretches: Vec<(u64, Part)>,
}

/// Follows a trace's annotations.
pub struct Parts {
    regions: Regions<Typed>,
    types: Vec<Shape>,
    by_site: HashMap<SiteId, u32>,
    names: Vec<String>,
    by_name: HashMap<String, Part>,
    /// The annotations and releases of the uncut trace that are still to come, the latest first.
    uncut: Option<Vec<(Nanos, MemoryEffect)>>,
}

impl Parts {
    /// A cut by thread, name or duration drops the annotations made elsewhere, so they are read beforehand, and put
    /// back by their times. A trace without times has to do without them.
    pub fn new(whole: Option<Source<'_>>) -> Result<Parts> {
        let mut uncut = Vec::new();
        if let Some(whole) = whole {
            whole.scan(|_, record| uncut.extend(type_change(record.kind).map(|change| (record.time, change))))?;
        }
        uncut.reverse();
        let (types, by_site, by_name) = Default::default();
        let uncut = uncut.first().is_some_and(|&(time, _)| time > Nanos(0)).then_some(uncut);
        Ok(Parts { regions: Regions::new(), types, by_site, names: vec!["(not annotated)".into()], by_name, uncut })
    }

    /// Takes each record, before any question about it.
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
            let shape = self.by_site.get(&site).copied().unwrap_or_else(|| self.add_type(site, catalog.site(site)));
            let end = address.saturating_add(catalog.site(site).number.saturating_mul(count));
            self.regions.add(address..end, Typed { start: address, shape });
        } else if let MemoryEffect::Release { address, .. } = change {
            self.regions.remove(address);
        }
    }

    /// Of fields that overlap, as a union's do, the first has the bytes.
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
        self.types.push(Shape { size, stretches });
        self.by_site.insert(id, self.types.len() as u32 - 1);
        self.types.len() as u32 - 1
    }

    /// A type that finds its short name taken by another goes by its full one.
    fn part(&mut self, full: String, short: String) -> Part {
        let next = Part(self.names.len() as u32);
        let part = *self.by_name.entry(full.clone()).or_insert(next);
        if part == next {
            let is_free = *self.by_name.entry(short.clone()).or_insert(next) == next;
            self.names.push(if is_free { short } else { full });
        }
        part
    }

    #[inline(always)]
    pub fn at(&mut self, address: u64) -> Part {
        let Some(Typed { start, shape }) = self.regions.find(address) else { return Part::UNANNOTATED };
        let Shape { size, stretches } = &self.types[shape as usize];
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
