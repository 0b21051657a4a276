//! Which fields and functions miss a simulated cache.

mod accesses;
mod hierarchy;
mod level;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use accesses::Accesses;
use aftertrace_core::trace::SiteId;
use anyhow::Result;
pub use hierarchy::MAX_LEVELS;
use hierarchy::{Counts, Hierarchy};
use serde::Serialize;

use super::NO_FUNCTION;
use super::geometry::Geometry;
use super::parts::FieldMap;
use crate::analysis::pipeline;
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

#[derive(Serialize)]
pub struct CacheMisses {
    pub geometry: GeometrySource,
    pub reads: u64,
    pub writes: u64,
    pub levels: Vec<LevelMisses>,
    pub fields: Vec<MissRow>,
    pub functions: Vec<MissRow>,
    #[serde(skip)]
    pub has_several_threads: bool,
}

/// Where the description of the caches came from.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GeometrySource {
    Given,
    Machine,
    Typical,
}

#[derive(Serialize)]
pub struct LevelMisses {
    /// 1 for the level nearest to the processor.
    pub level: usize,
    #[serde(flatten)]
    pub geometry: Geometry,
    pub accesses: u64,
    pub misses: u64,
}

/// The accesses of one field or function, and their misses in each level.
#[derive(Serialize)]
pub struct MissRow {
    pub name: String,
    /// Only if another function has the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub accesses: u64,
    pub misses: Vec<u64>,
}

/// Whether the simulation can take these levels.
pub fn can_simulate(levels: &[Geometry]) -> bool {
    levels.len() <= MAX_LEVELS && levels.is_sorted_by_key(|level| level.line)
}

/// Simulates the `given` levels, which must pass [`can_simulate`]. With none given, it simulates this machine's.
pub fn analyse(parts: FieldMap, source: &TraceSource<'_>, given: Vec<Geometry>) -> Result<(Summary, CacheMisses)> {
    let (levels, geometry) = match Geometry::of_this_machine().filter(|levels| can_simulate(levels)) {
        _ if !given.is_empty() => (given, GeometrySource::Given),
        Some(levels) => (levels, GeometrySource::Machine),
        None => (Geometry::TYPICAL.to_vec(), GeometrySource::Typical),
    };
    let (mut hierarchy, mut accesses) = (Hierarchy::new(&levels), Accesses::new(parts, levels[0].line));
    let summary = pipeline::run(
        |touches| hierarchy.run(touches),
        |pipe| {
            let summary = source.pass()?.batches(|catalog, batch| accesses.push(catalog, batch, pipe))?;
            pipe.send().map(|()| summary)
        },
    )?;
    let Accesses { parts, reads, writes, has_several_threads, .. } = accesses;
    let name_and_label = |id| [&summary.catalog, &summary.labelled].map(|catalog| &*catalog.site(SiteId(id)).name);
    let function_names = std::iter::once([NO_FUNCTION; 2]).chain((0..).map(name_and_label));
    let functions = ranked(function_names.zip(&hierarchy.by_function), levels.len());
    let fields = ranked(parts.names().iter().map(|name| [name.as_str(); 2]).zip(&hierarchy.by_part), levels.len());
    let mut total = Counts::default();
    hierarchy.by_part.iter().for_each(|counts| total.add(counts));
    let level = |(at, geometry)| LevelMisses {
        level: at + 1,
        geometry,
        accesses: total.reaching(at),
        misses: total.misses(at),
    };
    let levels = levels.into_iter().enumerate().map(level).collect();
    Ok((summary, CacheMisses { geometry, reads, writes, levels, fields, functions, has_several_threads }))
}

/// One row for each name and label that has accesses, sorted by misses in the first level.
fn ranked<'a>(counts: impl Iterator<Item = ([&'a str; 2], &'a Counts)>, levels: usize) -> Vec<MissRow> {
    let mut by_name = BTreeMap::<_, Counts>::new();
    for (name, counts) in counts.filter(|(_, counts)| counts.reaching(0) > 0) {
        by_name.entry(name).or_default().add(counts);
    }
    let row = |([name, label], counts): ([&str; 2], Counts)| {
        let misses = (0..levels).map(|level| counts.misses(level)).collect();
        MissRow {
            name: name.to_owned(),
            label: (label != name).then(|| label.to_owned()),
            accesses: counts.reaching(0),
            misses,
        }
    };
    let mut rows: Vec<_> = by_name.into_iter().map(row).collect();
    rows.sort_by_key(|row| Reverse((row.misses[0], row.accesses)));
    rows
}
