//! Why the slowest calls of a function were slow.
//!
//! The source is read three times: for every function's durations, to select the calls, and to break those down.

pub mod breakdown;
pub mod diagnosis;
pub mod selection;
mod target;

use std::cell::RefCell;
use std::path::PathBuf;

use aftertrace_core::trace::{Nanos, Open};
use anyhow::Result;
use breakdown::Breakdown;
use diagnosis::Diagnosis;
use selection::{Bucket, Selection, WholeCall};
use target::ChosenFunction;

use super::findings::{Finding, Scene, lack_of_processors, rank};
use super::native::{StackNamer, SymbolProblems};
use super::profile::{Grouping, Profile};
use super::waits::{NativeWaits, WaitLog};
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

pub struct SlowCalls {
    pub summary: Summary,
    /// What made the calls slow, that of the first call first.
    pub findings: Vec<Finding>,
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
    let least = slowest.iter().map(|slow| Nanos(slow.call.duration().0 / 8)).min().unwrap_or_default();
    let mut log = WaitLog::new(least, slowest.iter().map(|slow| slow.call.time()).collect());
    source.scan(|catalog, record| {
        log.push(catalog, &open, record);
        number += 1;
        let closed = open.push(record);
        for breakdown in slowest.iter_mut().chain([&mut typical]) {
            breakdown.push(catalog, &open, number, record, closed.as_ref());
        }
    })?;
    slowest.iter_mut().chain([&mut typical]).for_each(|call| call.finish(&all.summary.catalog, &open));
    let (catalog, end) = (&all.summary.labelled, all.summary.end());
    log.finish(catalog, &open, end);
    let mut namer = StackNamer::new(catalog, binaries);
    let native = NativeWaits::new(&catalog.observations, end, |_| false, &mut namer);
    let namer = RefCell::new(namer);
    let scene = Scene { catalog, log: &log, native, namer: &namer, end };
    let diagnoses: Vec<_> =
        slowest.into_iter().map(|slow| Diagnosis::new(all, all_calls, slow, &typical, &scene)).collect();
    let findings = findings_of(&diagnoses, &scene);
    let symbol_problems = namer.into_inner().problems();
    Ok(SlowCalls {
        summary: profile.summary,
        findings,
        target,
        histogram,
        typical: typical.call,
        diagnoses,
        symbol_problems,
    })
}

fn findings_of(diagnoses: &[Diagnosis], scene: &Scene<'_, '_>) -> Vec<Finding> {
    let mut all: Vec<_> = diagnoses.iter().filter_map(Diagnosis::finding).cloned().collect();
    // A call that is too short for the samples to explain may still lie in a time without enough processors.
    let has_call =
        |it: &Finding| diagnoses.iter().any(|own| own.extra > Nanos(0) && it.time.is_much_of(own.call.time()));
    all.extend(lack_of_processors(scene).into_iter().filter(has_call));
    // Several calls may have waited for the very same thing.
    all.dedup_by(|a, b| (a.kind, a.time.to, &a.culprit) == (b.kind, b.time.to, &b.culprit));
    let first = all.first().map(|first| (first.kind, first.culprit.clone()));
    let mut ranked = rank(all);
    ranked.sort_by_key(|it| Some((it.kind, it.culprit.clone())) != first);
    ranked
}
