//! Why the slowest calls of a function were slow.
//!
//! The source is read three times: for every function's durations, to select the calls, and to break those down.

pub mod breakdown;
pub mod diagnosis;
pub mod selection;
mod target;

use std::path::PathBuf;

use aftertrace_core::trace::Open;
use anyhow::Result;
use breakdown::Breakdown;
use diagnosis::Diagnosis;
use selection::{Bucket, Selection, WholeCall};
use target::ChosenFunction;

use super::native::{StackNamer, SymbolProblems};
use super::profile::{Grouping, Profile};
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

pub struct SlowCalls {
    pub summary: Summary,
    pub target: ChosenFunction,
    pub histogram: Vec<Bucket>,
    pub typical: WholeCall,
    pub diagnoses: Vec<Diagnosis>,
    pub symbol_problems: SymbolProblems,
}

/// Explains the `top` slowest calls. `name` chooses the function but cuts nothing, since what other threads did is
/// part of the answer. For the same reason, a `source` that a lookup has cut comes with its `surroundings`, which are the
/// same source without the lookup.
pub fn analyse<'a>(
    source: &TraceSource<'a>,
    surroundings: Option<&TraceSource<'a>>,
    name: Option<&str>,
    top: usize,
    binaries: &[PathBuf],
) -> Result<SlowCalls> {
    let profile = Profile::read(source, Grouping::default())?;
    let target = ChosenFunction::choose(&profile, name, surroundings.is_some())?;
    let Selection { histogram, mut typical, mut slowest } = selection::select(source, &target, top)?;
    let all = surroundings.map(|all| Profile::read(all, Grouping::default())).transpose()?;
    let (source, all) = (surroundings.unwrap_or(source), all.as_ref().unwrap_or(&profile));
    let all_calls = all.rows.iter().find(|row| row.site == target.row.site).unwrap_or(&target.row);
    if surroundings.is_some() {
        selection::renumber(source, slowest.iter_mut().chain([&mut typical]).collect())?;
        // A lookup that finds one call leaves nothing to compare it with.
        if target.row.durations.count() <= 1 {
            let every_call = ChosenFunction { row: all_calls.clone(), reason: None, trigger: None };
            typical = selection::select(source, &every_call, 0)?.typical;
        }
    }
    let gap_end = all.summary.completeness().last_gap_end;
    for call in slowest.iter_mut().chain([&mut typical]) {
        call.may_lack_records &= gap_end > Some(call.since);
    }
    let (mut typical, mut slowest) =
        (Breakdown::new(typical), slowest.into_iter().map(Breakdown::new).collect::<Vec<_>>());
    let (mut open, mut number) = (Open::new(), 0);
    source.scan(|catalog, record| {
        number += 1;
        let closed = open.push(record);
        for breakdown in slowest.iter_mut().chain([&mut typical]) {
            breakdown.push(catalog, &open, number, record, closed.as_ref());
        }
    })?;
    slowest.iter_mut().chain([&mut typical]).for_each(|call| call.finish(&all.summary.catalog, &open));
    let mut namer = StackNamer::new(&all.summary.catalog, binaries);
    let diagnoses =
        slowest.into_iter().map(|slow| Diagnosis::new(all, all_calls, slow, &typical, &mut namer)).collect();
    let symbol_problems = namer.problems();
    Ok(SlowCalls { summary: profile.summary, target, histogram, typical: typical.call, diagnoses, symbol_problems })
}
