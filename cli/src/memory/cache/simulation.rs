//! Running a trace's accesses through the levels.

use std::collections::BTreeMap;

use aftertrace::trace::{Access, Batch, Catalog, Kind, Open, SiteId, ThreadId};

use super::level::Level;
use crate::memory::geometry::Geometry;
use crate::memory::parts::Parts;
use crate::memory::{bytes_of, function_name};

pub const MAX_LEVELS: usize = 4;

/// How many touches of a line missed in exactly no level, one level, and so on.
#[derive(Clone, Copy, Default)]
pub struct Counts([u64; MAX_LEVELS + 1]);

impl Counts {
    /// How many got as far as `level`, from 0: those that missed in all before it.
    pub fn reaching(&self, level: usize) -> u64 {
        self.0[level..].iter().sum()
    }

    pub fn misses(&self, level: usize) -> u64 {
        self.reaching(level + 1)
    }

    fn add(&mut self, other: &Counts) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

pub struct Simulation {
    levels: Vec<Level>,
    parts: Parts,
    open: Open,
    by_part: Vec<Counts>,
    /// By the innermost frame's site plus one; 0 is for none.
    by_function: Vec<Counts>,
    pub reads: u64,
    pub writes: u64,
    first_thread: Option<ThreadId>,
    pub has_several_threads: bool,
}

impl Simulation {
    /// There are from one to [`MAX_LEVELS`] levels.
    pub fn new(levels: &[Geometry], parts: Parts) -> Simulation {
        Simulation {
            levels: levels.iter().copied().map(Level::new).collect(),
            parts,
            open: Open::new(),
            by_part: Vec::new(),
            by_function: Vec::new(),
            reads: 0,
            writes: 0,
            first_thread: None,
            has_several_threads: false,
        }
    }

    pub fn push(&mut self, catalog: &Catalog, batch: &Batch) {
        // The last access's thread and function, until a record may have changed that.
        let mut last: Option<(ThreadId, usize)> = None;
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
            self.access(access, function);
        }
    }

    fn switch_to(&mut self, catalog: &Catalog, thread: ThreadId) -> (ThreadId, usize) {
        self.has_several_threads |= *self.first_thread.get_or_insert(thread) != thread;
        let known = |site| if catalog.has_site(site) { site } else { SiteId::UNKNOWN };
        (thread, self.open.stack(thread).last().map_or(0, |frame| known(frame.site).index() + 1))
    }

    /// Each line that it touches counts once, for the field of its first byte there.
    #[inline(always)]
    fn access(&mut self, access: Access, function: usize) {
        let Some((mut address, last)) = bytes_of(access) else { return };
        let in_line = (1 << self.levels[0].line_bits) - 1;
        loop {
            let missed = self.levels.iter_mut().position(|level| level.touch(address)).unwrap_or(self.levels.len());
            row(&mut self.by_part, self.parts.at(address).index()).0[missed] += 1;
            row(&mut self.by_function, function).0[missed] += 1;
            if address | in_line >= last {
                return;
            }
            address = (address | in_line) + 1;
        }
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.by_part.iter().for_each(|counts| total.add(counts));
        total
    }

    pub fn by_field(&self) -> Vec<(&str, Counts)> {
        ranked(self.parts.names().iter().map(String::as_str).zip(&self.by_part))
    }

    pub fn by_function<'a>(&self, catalog: &'a Catalog) -> Vec<(&'a str, Counts)> {
        let sites = std::iter::once(None).chain((0..).map(SiteId).map(Some));
        ranked(sites.map(|site| function_name(catalog, site)).zip(&self.by_function))
    }
}

#[inline(always)]
fn row(rows: &mut Vec<Counts>, index: usize) -> &mut Counts {
    if index >= rows.len() {
        rows.resize(index + 1, Counts::default());
    }
    &mut rows[index]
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
