//! Giving each call path a number.

use std::collections::HashMap;

use aftertrace_core::trace::{Kind, Open, Record, SiteId, ThreadId};

/// A path of calls and tasks. Ids are small, and the default is the empty path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(usize);

impl Path {
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Default)]
pub struct Paths {
    open: Open,
    /// For each thread, the path up to each of its outermost frames, as far as that has been asked for.
    known: Vec<Vec<Path>>,
    /// Each path but the empty one: what it extends, and by what.
    steps: Vec<(Path, SiteId)>,
    by_step: HashMap<(Path, SiteId), Path>,
}

impl Paths {
    pub fn push(&mut self, record: Record<'_>) {
        self.open.push(record);
        if let Kind::Exit { above, .. } | Kind::Suspend { above, .. } = record.kind {
            let unchanged = self.open.stack(record.thread).len().saturating_sub(above as usize);
            record.thread.entry(&mut self.known).truncate(unchanged);
        }
    }

    /// The path of the thread's open frames.
    pub fn current(&mut self, thread: ThreadId) -> Path {
        let known = thread.entry(&mut self.known);
        for frame in &self.open.stack(thread)[known.len()..] {
            let step = (known.last().copied().unwrap_or_default(), frame.site);
            known.push(*self.by_step.entry(step).or_insert_with(|| {
                self.steps.push(step);
                Path(self.steps.len())
            }));
        }
        known.last().copied().unwrap_or_default()
    }

    /// The sites of a path, the innermost first.
    pub fn sites(&self, mut path: Path) -> impl Iterator<Item = SiteId> {
        std::iter::from_fn(move || {
            let (outer, site) = self.steps[path.0.checked_sub(1)?];
            path = outer;
            Some(site)
        })
    }
}
