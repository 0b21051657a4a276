//! The conditions of `--name`, `--span`, `--grep` and `--where`, and which of them a record meets.

use std::collections::{BTreeMap, HashSet};
use std::ops::{BitOr, BitOrAssign};

use aftertrace_core::trace::{Catalog, Record, SiteId, SpanId};

use super::value_patterns::{FieldPattern, TextPattern};
use crate::failure::Failure;

/// A set of conditions, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Met(u64);

impl Met {
    pub const NONE: Met = Met(0);
    pub const NAME: Met = Met(1);
    pub const SPAN: Met = Met(2);
    pub const TEXT: Met = Met(4);
    const MOST_FIELDS: usize = 61;

    /// The condition on the field with this index.
    pub fn field(index: usize) -> Met {
        Met(8 << index)
    }

    pub fn includes(self, other: Met) -> bool {
        self.0 & other.0 == other.0
    }

    fn only_if(self, holds: bool) -> Met {
        if holds { self } else { Met::NONE }
    }
}

impl BitOr for Met {
    type Output = Met;

    fn bitor(self, other: Met) -> Met {
        Met(self.0 | other.0)
    }
}

impl BitOrAssign for Met {
    fn bitor_assign(&mut self, other: Met) {
        self.0 |= other.0;
    }
}

/// The conditions that some numbered things meet. Neighbouring numbers share a word, so a match takes a few bits when
/// there are many.
#[derive(Default)]
pub struct MetByNumber(BTreeMap<(u64, u32), u64>);

impl MetByNumber {
    pub fn add(&mut self, number: u64, Met(mut conditions): Met) {
        while conditions != 0 {
            *self.0.entry((number / 64, conditions.trailing_zeros())).or_default() |= 1 << (number % 64);
            conditions &= conditions - 1;
        }
    }

    pub fn get(&self, number: u64) -> Met {
        if self.0.is_empty() {
            return Met::NONE;
        }
        let words = self.0.range((number / 64, 0)..(number / 64, u64::BITS));
        Met(words.map(|(&(_, condition), word)| (word >> (number % 64) & 1) << condition).sum())
    }
}

/// Each flag is one condition, which any of its values meets. `--where` is one condition for each field.
#[derive(Clone)]
pub struct Conditions {
    sites: HashSet<SiteId>,
    spans: Vec<SpanId>,
    texts: Vec<TextPattern>,
    /// The patterns of each field.
    pub fields: Vec<Vec<FieldPattern>>,
    /// What each site's name meets, once that has been worked out.
    by_site: Vec<Option<Met>>,
    buffer: String,
}

impl Conditions {
    pub fn new(spans: &[SpanId], texts: &[TextPattern], patterns: &[FieldPattern]) -> Result<Conditions, Failure> {
        let mut by_field = BTreeMap::<_, Vec<_>>::new();
        patterns.iter().for_each(|pattern| by_field.entry(&pattern.field).or_default().push(pattern.clone()));
        if by_field.len() > Met::MOST_FIELDS {
            return Err(Failure::Usage(format!("--where takes at most {} different fields", Met::MOST_FIELDS)));
        }
        let (sites, by_site, buffer) = Default::default();
        let fields = by_field.into_values().collect();
        Ok(Conditions { sites, spans: spans.to_vec(), texts: texts.to_vec(), fields, by_site, buffer })
    }

    /// Adds the condition of `--name`, unless `sites` is empty.
    pub fn with_sites(self, sites: HashSet<SiteId>) -> Conditions {
        Conditions { sites, by_site: Vec::new(), ..self }
    }

    /// All the conditions that there are.
    pub fn all(&self) -> Met {
        let flags = Met::NAME.only_if(!self.sites.is_empty())
            | Met::SPAN.only_if(!self.spans.is_empty())
            | Met::TEXT.only_if(!self.texts.is_empty());
        (0..self.fields.len()).map(Met::field).fold(flags, Met::bitor)
    }

    pub fn met_by_span(&self, span: SpanId) -> Met {
        Met::SPAN.only_if(self.spans.contains(&span))
    }

    /// What the record's own name, span and values meet.
    #[inline]
    pub fn met_by(&mut self, catalog: &Catalog, record: Record<'_>) -> Met {
        let Some(id) = record.kind.site() else { return Met::NONE };
        let mut met = self.by_site.get(id.index()).copied().flatten().unwrap_or_else(|| self.met_by_name(catalog, id));
        met |= record.kind.span().map_or(Met::NONE, |span| self.met_by_span(span));
        if record.fields.is_empty() {
            return met;
        }
        let (site, values, buffer) = (catalog.site(id), record.fields, &mut self.buffer);
        met |= Met::TEXT.only_if(self.texts.iter().any(|text| text.is_in_values(catalog, site, values, buffer)));
        for (index, patterns) in self.fields.iter().enumerate() {
            met |= Met::field(index).only_if(patterns.iter().any(|it| it.matches(catalog, site, values, buffer)));
        }
        met
    }

    #[cold]
    fn met_by_name(&mut self, catalog: &Catalog, id: SiteId) -> Met {
        if !catalog.has_site(id) {
            return Met::NONE;
        }
        let has_text = self.texts.iter().any(|text| text.is_in_name(catalog.site(id)));
        let met = Met::NAME.only_if(self.sites.contains(&id)) | Met::TEXT.only_if(has_text);
        self.by_site.resize(self.by_site.len().max(id.index() + 1), None);
        *self.by_site[id.index()].insert(met)
    }
}
