//! A profile's rows in order, and the comparison of two profiles.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::profile::{Grouping, Profile, ProfileRow};
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

/// The figures of one function or span. A time is `None` where the row has no such time.
#[derive(Clone, Copy, Serialize)]
pub struct RowFigures {
    pub count: u64,
    pub total_ns: Option<u64>,
    pub self_ns: Option<u64>,
    pub p50_ns: Option<u64>,
    pub p99_ns: Option<u64>,
    pub p999_ns: Option<u64>,
    pub max_ns: Option<u64>,
    pub busy_ns: Option<u64>,
    pub waiting_ns: Option<u64>,
    /// The part of the waiting that came after a wake.
    pub woken_ns: Option<u64>,
    pub errors: u64,
    pub panics: u64,
    pub cancelled: u64,
    pub cut_off: u64,
}

impl RowFigures {
    pub fn of(row: &ProfileRow) -> RowFigures {
        let timed = |nanos: u64| (row.durations.count() > 0).then_some(nanos);
        let percentile = |thousandths| row.durations.permille(thousandths).map(|nanos| nanos.0);
        let busy_ns = timed(row.busy).filter(|_| row.is_span);
        RowFigures {
            count: row.calls(),
            total_ns: timed(row.total),
            self_ns: timed(row.own),
            p50_ns: percentile(500),
            p99_ns: percentile(990),
            p999_ns: percentile(999),
            max_ns: row.durations.max().map(|nanos| nanos.0),
            busy_ns,
            waiting_ns: busy_ns.map(|busy| row.total.saturating_sub(busy)),
            woken_ns: row.ready,
            errors: row.errors,
            panics: row.panics,
            cancelled: row.cancelled,
            cut_off: row.cut_off,
        }
    }
}

/// Each row before its children. Siblings are sorted by thread, then by the largest `key`, then by name.
pub fn sorted_rows(profile: &Profile, key: impl Fn(RowFigures) -> Option<u64>) -> Vec<&ProfileRow> {
    // A row comes after its parent, which is shown for the row's sake even if only the long history has it.
    let mut is_shown: Vec<_> = profile.rows.iter().map(ProfileRow::is_in_rings).collect();
    for (index, row) in profile.rows.iter().enumerate().rev() {
        if let Some(parent) = row.parent {
            is_shown[parent] |= is_shown[index];
        }
    }
    let mut sorted: Vec<_> = profile.rows.iter().enumerate().filter(|&(index, _)| is_shown[index]).collect();
    sorted.sort_by_cached_key(|&(_, row)| {
        let thread = row.thread.map(|thread| profile.summary.catalog.thread(thread).number);
        Reverse((thread, Reverse(key(RowFigures::of(row))), profile.label(row)))
    });
    let (mut pending, mut children) = (Vec::new(), vec![Vec::new(); profile.rows.len()]);
    for (index, row) in sorted {
        row.parent.map_or(&mut pending, |parent| &mut children[parent]).push(index);
    }
    let next = || pending.pop().inspect(|&index| pending.append(&mut children[index]));
    std::iter::from_fn(next).map(|index| &profile.rows[index]).collect()
}

pub struct Comparison {
    pub before: Summary,
    pub after: Summary,
    /// The largest change in self time comes first.
    pub rows: Vec<ComparedRow>,
}

/// One function, in each of the two traces that has it.
#[derive(Serialize)]
pub struct ComparedRow {
    pub name: String,
    pub label: String,
    pub before: Option<RowFigures>,
    pub after: Option<RowFigures>,
}

/// Pairs functions by name. Several functions of one name are paired by target, and then in the order of their files
/// and lines.
pub fn compare(after: &TraceSource<'_>, before: &TraceSource<'_>) -> Result<Comparison> {
    let (after, before) = (Profile::read(after, Grouping::default())?, Profile::read(before, Grouping::default())?);
    let profiles = [&before, &after];
    let rows_of = |side: usize| profiles[side].rows.iter().filter(|row| row.is_in_rings()).map(move |row| (side, row));
    let is_shared = |&(side, row): &(usize, &ProfileRow)| profiles[side].label(row) != profiles[side].name(row);
    let shared = (0..2).flat_map(rows_of).filter(is_shared).map(|(side, row)| profiles[side].name(row));
    let shared: HashSet<_> = shared.collect();
    let mut all: Vec<_> = (0..2)
        .flat_map(rows_of)
        .map(|(side, row)| (profiles[side].summary.catalog.site(row.site), side, row))
        .collect();
    all.sort_by_key(|(site, ..)| (&site.file, site.line));
    let mut alike: BTreeMap<_, [Vec<&ProfileRow>; 2]> = BTreeMap::new();
    for (site, side, row) in all {
        let target = shared.contains(site.name.as_str()).then_some(&site.target);
        alike.entry((&site.name, target)).or_default()[side].push(row);
    }
    let mut rows = Vec::new();
    for ((name, _), sides) in alike {
        for index in 0..sides[0].len().max(sides[1].len()) {
            let labels = (0..2).filter_map(|side| Some(profiles[side].label(sides[side].get(index)?)));
            // Only one of the traces may have a namesake, and then only its label has the place.
            let label = labels.max_by_key(|label| label != name).unwrap_or(name).to_owned();
            let [before, after] = sides.each_ref().map(|side| side.get(index).copied().map(RowFigures::of));
            rows.push(ComparedRow { name: name.clone(), label, before, after });
        }
    }
    let self_ns = |side: Option<RowFigures>| side.and_then(|figures| figures.self_ns).unwrap_or(0);
    rows.sort_by_key(|row| Reverse(self_ns(row.before).abs_diff(self_ns(row.after))));
    Ok(Comparison { before: before.summary, after: after.summary, rows })
}
