//! A source that follows a running process, for `show --follow`.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use aftertrace_core::store::{Follower, LiveReader};
use aftertrace_core::trace::Reader;
use anyhow::{Result, ensure};

use super::locate::SourceArgs;
use super::recordings::running_at;
use super::source::TraceSource;
use super::summary::Summary;
use crate::failure::Failure;
use crate::print::path_text;

/// How many of the existing records are printed first, unless a cut says where to start.
const RECENT: usize = 10;

/// Returns the summary of the records so far, and a source whose one pass lasts until the process ends.
pub fn follow(arguments: &SourceArgs) -> Result<(Summary, TraceSource<'static>)> {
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
        times.push_back(record.time);
        if times.len() > RECENT {
            times.pop_front();
        }
    })?;
    if cuts.last.is_none() && cuts.since.is_none() {
        cuts.since = times.front().copied();
    }
    // The cuts look names up in a snapshot of the records so far. Only the pass after that follows the process.
    let follows = Rc::new(Cell::new(false));
    let (is_following, open_so_far) = (follows.clone(), so_far.open.clone());
    let open = move || match is_following.get() {
        true => Ok(Box::new(Follower::new(LiveReader::open(&path)?)?) as Box<dyn Reader>),
        false => open_so_far(),
    };
    let source = cuts.apply(TraceSource { open: Rc::new(open), ..so_far })?;
    follows.set(true);
    Ok((summary, source))
}
