//! Why the slowest calls of a function were slow.
//!
//! The source is read three times: for every function's durations, to select the calls, and to break those down.

pub mod breakdown;
pub mod diagnosis;
pub mod selection;
mod target;

use aftertrace_core::trace::Open;
use anyhow::Result;
use breakdown::Breakdown;
use diagnosis::Diagnosis;
use selection::{Bucket, Selection, WholeCall};
use target::ChosenFunction;

use super::profile::{Grouping, Profile};
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

pub struct SlowCalls {
    pub summary: Summary,
    pub target: ChosenFunction,
    pub histogram: Vec<Bucket>,
    pub typical: WholeCall,
    pub diagnoses: Vec<Diagnosis>,
}

/// Explains the `top` slowest calls. `name` chooses the function but cuts nothing, since what other threads did is
/// part of the answer.
pub fn analyse(source: &TraceSource<'_>, name: Option<&str>, top: usize) -> Result<SlowCalls> {
    let profile = Profile::read(source, Grouping::default())?;
    let target = ChosenFunction::choose(&profile, name)?;
    let Selection { histogram, typical, slowest } = selection::select(source, &target, top)?;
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
    slowest.iter_mut().for_each(|slow| slow.finish(&profile.summary.catalog, &open));
    let diagnoses = slowest.into_iter().map(|slow| Diagnosis::new(&profile, &target.row, slow, &typical)).collect();
    Ok(SlowCalls { summary: profile.summary, target, histogram, typical: typical.call, diagnoses })
}
