//! A source that follows a running process, for `--follow`.

use std::collections::VecDeque;
use std::rc::Rc;

use aftertrace_core::store::{Follower, LiveReader};
use aftertrace_core::trace::{Kind, Reader};
use anyhow::{Result, ensure};

use super::cut::{CutPlan, TimeArgument, View};
use super::locate::SourceArgs;
use super::recordings::running_at;
use super::source::TraceSource;
use super::summary::Summary;
use crate::failure::Failure;
use crate::print::path_text;

/// How many of the existing records or events are printed first, unless a cut says where to start.
const RECENT: usize = 10;

/// Returns the summary of the records so far, and a source whose one pass lasts until the process ends.
pub fn follow(arguments: &SourceArgs, view: View) -> Result<(Summary, TraceSource<'static>)> {
    let mut cuts = arguments.cuts.clone();
    let looks_ahead = "--min-duration has to look ahead, which --follow cannot";
    ensure!(cuts.min_duration.is_none(), Failure::Usage(looks_ahead.into()));
    let path = arguments.choose(true)?;
    let not_running =
        || Failure::NotFound(format!("--follow needs a running process, and {} is not one", path_text(&path)));
    running_at(&path).ok_or_else(not_running)?;

    let so_far = arguments.at(path.clone())?;
    let mut times = VecDeque::new();
    let summary = so_far.scan(|_, record| {
        times.extend((view != View::Log || matches!(record.kind, Kind::Event { .. })).then_some(record.time));
        if times.len() > RECENT {
            times.pop_front();
        }
    })?;
    if cuts.last.is_none() && cuts.since.is_none() {
        cuts.since = times.front().copied().map(TimeArgument::AfterStart);
    }
    // The cuts look names up in a snapshot of the records so far. Only the pass after that follows the process.
    let plan = CutPlan::new(&cuts, &so_far)?.map(CutPlan::without_prepass);
    let open = move || Ok(Box::new(Follower::new(LiveReader::open(&path)?)?) as Box<dyn Reader>);
    let followed = TraceSource { open: Rc::new(open), ..so_far };
    Ok((summary, plan.map_or(followed.clone(), |plan| plan.apply(followed, view))))
}
