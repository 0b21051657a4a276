//! The self time of each call path, from which a flame graph is drawn.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::profile::{Grouping, Profile};
use crate::input::source::TraceSource;
use crate::input::summary::Summary;
use crate::print::thread_text;

#[derive(Serialize)]
pub struct Flame {
    /// Sorted by path.
    pub stacks: Vec<FlameStack>,
}

#[derive(Serialize)]
pub struct FlameStack {
    /// The names from the outermost call inwards, after the thread's name when grouping by thread.
    pub path: Vec<String>,
    /// The same path, with sites that share a name told apart.
    pub labels: Vec<String>,
    pub self_ns: u64,
}

pub fn analyse(source: &TraceSource<'_>, by_thread: bool) -> Result<(Summary, Flame)> {
    let profile = Profile::read(source, Grouping { by_thread, by_path: true })?;
    let mut sums = BTreeMap::<[Vec<String>; 2], u64>::new();
    for row in profile.rows.iter().filter(|row| row.own > 0 || row.cut_off_own > 0) {
        let thread = row.thread.map(|thread| thread_text(&profile.summary.catalog, thread));
        let owned = |names: Vec<&str>| thread.iter().cloned().chain(names.into_iter().map(str::to_owned)).collect();
        let sum = sums.entry([profile.path(row), profile.labelled_path(row)].map(owned)).or_default();
        *sum = sum.saturating_add(row.own).saturating_add(row.cut_off_own);
    }
    let stacks = sums.into_iter().map(|([path, labels], self_ns)| FlameStack { path, labels, self_ns }).collect();
    Ok((profile.summary, Flame { stacks }))
}
