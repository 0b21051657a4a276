//! Turning a trace's accesses into touches of lines, each by a field and a function.

use std::collections::BTreeMap;

use aftertrace_core::trace::{Batch, Catalog, Kind, Open, SiteId, ThreadId};
use anyhow::Result;

use super::hierarchy::{Counts, Hierarchy, Touch};
use crate::analysis::memory::geometry::Geometry;
use crate::analysis::memory::parts::Parts;
use crate::analysis::memory::{bytes_of, function_name};
use crate::analysis::pipeline::{self, Pipe};
use crate::input::source::Source;
use crate::input::summary::Summary;

/// How many touches go to the hierarchy at a time.
const PARCEL: usize = 4096;

pub struct Simulation {
    hierarchy: Hierarchy,
    pub accesses: Accesses,
}

/// What is known of the accesses, apart from the caches.
pub struct Accesses {
    parts: Parts,
    open: Open,
    /// The bits of an address within a line of the first level.
    in_line: u64,
    pub reads: u64,
    pub writes: u64,
    first_thread: Option<ThreadId>,
    pub has_several_threads: bool,
}

impl Simulation {
    /// `levels` are as [`Hierarchy::new`] takes them.
    pub fn run(source: &Source<'_>, levels: &[Geometry], parts: Parts) -> Result<(Simulation, Summary)> {
        let mut hierarchy = Hierarchy::new(levels);
        let mut accesses = Accesses {
            parts,
            open: Open::new(),
            in_line: levels[0].line - 1,
            reads: 0,
            writes: 0,
            first_thread: None,
            has_several_threads: false,
        };
        let summary = pipeline::run(
            |touches| hierarchy.run(touches),
            |pipe| {
                let summary = source.pass()?.batches(|catalog, batch| accesses.push(catalog, batch, pipe))?;
                pipe.send().map(|()| summary)
            },
        )?;
        Ok((Simulation { hierarchy, accesses }, summary))
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.hierarchy.by_part.iter().for_each(|counts| total.add(counts));
        total
    }

    pub fn by_field(&self) -> Vec<(&str, Counts)> {
        ranked(self.accesses.parts.names().iter().map(String::as_str).zip(&self.hierarchy.by_part))
    }

    pub fn by_function<'a>(&self, catalog: &'a Catalog) -> Vec<(&'a str, Counts)> {
        let sites = std::iter::once(None).chain((0..).map(SiteId).map(Some));
        ranked(sites.map(|site| function_name(catalog, site)).zip(&self.hierarchy.by_function))
    }
}

impl Accesses {
    fn push(&mut self, catalog: &Catalog, batch: &Batch, pipe: &mut Pipe<Vec<Touch>>) -> Result<()> {
        // The last access's thread and function, until a record may have changed that.
        let mut last: Option<(ThreadId, u32)> = None;
        for record in batch.iter() {
            self.parts.push(catalog, &record);
            let (Kind::Read(access) | Kind::Write(access)) = record.kind else {
                self.open.push(record);
                last = None;
                continue;
            };
            let writes = u64::from(matches!(record.kind, Kind::Write(_)));
            (self.reads, self.writes) = (self.reads + 1 - writes, self.writes + writes);
            let known = last.filter(|&(thread, _)| thread == record.thread);
            let (_, function) = *last.insert(known.unwrap_or_else(|| self.switch_to(catalog, record.thread)));
            let Some((mut address, last_byte)) = bytes_of(access) else { continue };
            // Each line counts once, for the field of the access's first byte there.
            loop {
                pipe.parcel.push(Touch { address, part: self.parts.at(address).index() as u32, function });
                if pipe.parcel.len() == PARCEL {
                    pipe.send()?;
                }
                if address | self.in_line >= last_byte {
                    break;
                }
                address = (address | self.in_line) + 1;
            }
        }
        Ok(())
    }

    /// A function's row is the innermost frame's site plus one; 0 is for none.
    fn switch_to(&mut self, catalog: &Catalog, thread: ThreadId) -> (ThreadId, u32) {
        self.has_several_threads |= *self.first_thread.get_or_insert(thread) != thread;
        let known = |site| if catalog.has_site(site) { site } else { SiteId::UNKNOWN };
        (thread, self.open.stack(thread).last().map_or(0, |frame| known(frame.site).0 + 1))
    }
}

/// One row for each name that has accesses, those with the most misses in the first level first.
fn ranked<'a, 'c>(rows: impl Iterator<Item = (&'a str, &'c Counts)>) -> Vec<(&'a str, Counts)> {
    let mut by_name = BTreeMap::<_, Counts>::new();
    rows.filter(|(_, counts)| counts.reaching(0) > 0)
        .for_each(|(name, counts)| by_name.entry(name).or_default().add(counts));
    let mut rows: Vec<_> = by_name.into_iter().collect();
    rows.sort_by_key(|(_, counts)| std::cmp::Reverse((counts.misses(0), counts.reaching(0))));
    rows
}
