//! `show --follow`: a running process's records, as it makes them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::Write;
use std::rc::Rc;

use aftertrace_core::store::{Follower, LiveReader};
use aftertrace_core::trace::Reader;
use anyhow::{Result, ensure};

use super::{TreePrinter, record_json};
use crate::failure::Failure;
use crate::input::locate::SourceArgs;
use crate::input::recordings::running_at;
use crate::input::source::Source;
use crate::print::{Screen, path_text};

/// How many of the records so far it starts with, unless a cut says where.
const RECENT: usize = 10;

pub fn follow(arguments: &SourceArgs, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let mut cuts = arguments.cuts.clone();
    let looks_ahead = "--min-duration has to look ahead, which --follow cannot";
    ensure!(cuts.min_duration.is_none(), Failure::Usage(looks_ahead.into()));
    let path = arguments.choose(true)?;
    let at_rest =
        || Failure::NotFound(format!("--follow needs a running process, and {} is not one", path_text(&path)));
    running_at(&path).ok_or_else(at_rest)?;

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
    // The cuts look names up in what there is so far; only the pass after that follows.
    let follows = Rc::new(Cell::new(false));
    let (is_following, open_so_far) = (follows.clone(), so_far.open.clone());
    let open = move || match is_following.get() {
        true => Ok(Box::new(Follower::new(LiveReader::open(&path)?)?) as Box<dyn Reader>),
        false => open_so_far(),
    };
    let source = cuts.apply(Source { open: Rc::new(open), ..so_far })?;
    follows.set(true);

    if json { writeln!(out, "{}", summary.json()) } else { summary.write_text(out, screen) }?;
    out.flush()?;
    let mut printer = TreePrinter::new(screen);
    source.pass()?.without_progress().batches(|catalog, batch| {
        if json {
            batch.iter().try_for_each(|record| writeln!(out, "{}", record_json(catalog, record)))?;
        } else {
            printer.write(catalog, batch, out)?;
            printer.flush(catalog, out)?;
        }
        Ok(out.flush()?)
    })?;
    Ok(())
}
