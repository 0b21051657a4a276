//! Which calls each thread is in, with a number for each distinct call path.

use std::collections::HashMap;

use aftertrace_core::trace::{Record, SiteId, Step, ThreadId, Tracker};

/// A path of calls and tasks. Ids are small enough to index a table, and the default is the empty path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PathId(pub usize);

#[derive(Default)]
pub struct CallPaths {
    /// Each frame's site and, once someone has asked for it, the path that ends in the frame.
    open: Tracker<(SiteId, Option<PathId>)>,
    /// For each path but the empty one: the path that it extends, and its innermost site.
    links: Vec<(PathId, SiteId)>,
    by_link: HashMap<(PathId, SiteId), PathId>,
}

impl CallPaths {
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        match self.open.track(record) {
            Step::Push { site, .. } => self.open.push(record.thread, (site, None)),
            Step::Pop { above, .. } => {
                // The frames above the closed one now have shorter paths.
                let frames_above = self.open.stack_mut(record.thread).iter_mut().rev().take(above as usize);
                frames_above.for_each(|(_, path)| *path = None);
            }
            Step::Begin { .. }
            | Step::Update { .. }
            | Step::End { .. }
            | Step::Unmatched
            | Step::Lost
            | Step::Other => {}
        }
    }

    pub fn innermost(&self, thread: ThreadId) -> Option<SiteId> {
        self.open.stack(thread).last().map(|&(site, _)| site)
    }

    /// The path of the thread's open frames.
    pub fn current(&mut self, thread: ThreadId) -> PathId {
        let (stack, mut path) = (self.open.stack_mut(thread), PathId::default());
        let last_known = stack.iter().rposition(|(_, path)| path.is_some()).unwrap_or(0);
        for (site, known) in &mut stack[last_known..] {
            path = *known.get_or_insert_with(|| {
                *self.by_link.entry((path, *site)).or_insert_with_key(|&link| {
                    self.links.push(link);
                    PathId(self.links.len())
                })
            });
        }
        path
    }

    /// The sites of a path, the innermost first.
    pub fn sites(&self, path: PathId) -> impl Iterator<Item = SiteId> {
        let link = |path: PathId| Some(self.links[path.0.checked_sub(1)?]);
        std::iter::successors(link(path), move |&(outer, _)| link(outer)).map(|(_, site)| site)
    }
}
