//! What was open when a recording ended, and its last events.

use std::collections::VecDeque;

use aftertrace_core::trace::{Cause, Ending, FieldsBuf, Kind, Nanos, Open, Record, SiteId, Start, ThreadId};
use anyhow::Result;

use crate::input::source::Source;
use crate::input::summary::Summary;
use crate::print::Lasting;

pub struct Moment {
    /// What ages count up to.
    pub time: Nanos,
    pub open: Open,
    /// The oldest first.
    pub events: Vec<Event>,
}

pub struct Event {
    number: u64,
    pub time: Nanos,
    pub thread: ThreadId,
    pub site: SiteId,
    pub fields: FieldsBuf,
}

impl Moment {
    /// Keeps the last `events` events, and however busy other threads were, some of the thread that ended it all.
    pub fn read(source: &Source<'_>, events: usize) -> Result<(Summary, Moment)> {
        let summary = source.survey()?;
        let ending = &summary.catalog.ending;
        let (mut open, mut number, mut reached) = (Open::new(), 0, false);
        let mut time = ending.time.unwrap_or_default();
        let mut recent = [(events, VecDeque::new()), (events.div_ceil(2), VecDeque::new())];
        source.scan(|_, record| {
            reached = reached || is_after(ending, record);
            if reached {
                return;
            }
            (number, time) = (number + 1, time.max(record.time));
            open.push(record);
            let Kind::Event { site, .. } = record.kind else { return };
            for (most, kept) in &mut recent[..1 + usize::from(ending.thread == Some(record.thread))] {
                let Record { time, thread, fields, .. } = record;
                kept.push_back(Event { number, time, thread, site, fields: fields.into() });
                if kept.len() > *most {
                    kept.pop_front();
                }
            }
        })?;
        let mut events: Vec<_> = recent.into_iter().flat_map(|(_, kept)| kept).collect();
        events.sort_by_key(|event| event.number);
        events.dedup_by_key(|event| event.number);
        Ok((summary, Moment { time, open, events }))
    }

    /// How long something has been open; at least, if its start is unknown.
    pub fn age(&self, since: Nanos, start: Start) -> String {
        format!("{}{}", if start == Start::Unknown { ">" } else { "" }, Lasting(self.time.since(since)))
    }
}

/// A program runs on between a trigger or a panic and its dump, and by then the calls of interest have ended.
fn is_after(ending: &Ending, record: Record<'_>) -> bool {
    let Some(time) = ending.time else { return false };
    match (ending.cause, record.kind) {
        (Cause::Slow { site: slow, .. }, Kind::Exit { site, .. } | Kind::End { site, .. }) if site == slow => {
            record.time >= time
        }
        (Cause::Panic | Cause::Slow { .. } | Cause::Stuck { .. }, _) => record.time > time,
        _ => false,
    }
}
