//! A track for each open span, within its task.
//!
//! Spans overlap freely, so no two open ones can share a track. But viewers are slow with many tracks, so a span
//! takes over one that an earlier span of its task has left.

use aftertrace_core::trace::{SiteId, SpanId, Tracker};

/// A root span with all that descends from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Task {
    pub(crate) site: SiteId,
    pub(crate) root: SpanId,
}

/// One of a task's tracks. No other track of the trace has its number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lane(pub(crate) u64);

#[derive(Debug, Default)]
pub(super) struct Lanes {
    spans: Tracker<(), Placed>,
    groups: Vec<Group>,
    unused_groups: Vec<usize>,
    lane_count: u64,
}

#[derive(Clone, Copy, Debug)]
struct Placed {
    site: SiteId,
    group: usize,
    bit: u32,
}

/// Up to 64 lanes of one task, with a bit for each.
#[derive(Clone, Copy, Debug)]
struct Group {
    task: Task,
    first_lane: u64,
    busy: u64,
    ever_used: u64,
}

impl Lanes {
    /// Finds a lane for a span that begins. With it comes its task, if the lane is new.
    pub(super) fn begin(&mut self, site: SiteId, span: SpanId, parent: Option<SpanId>) -> (Lane, Option<Task>) {
        let at = match parent.and_then(|parent| self.spans.span(parent)).map(|placed| placed.group) {
            Some(at) if self.groups[at].busy != u64::MAX => at,
            Some(full) => self.add_group(self.groups[full].task),
            None => self.add_group(Task { site, root: span }),
        };
        let group = &mut self.groups[at];
        let bit = group.busy.trailing_ones();
        let is_new = group.ever_used & 1 << bit == 0;
        group.busy |= 1 << bit;
        group.ever_used |= 1 << bit;
        self.spans.begin(span, Placed { site, group: at, bit });
        (Lane(group.first_lane + u64::from(bit)), is_new.then_some(group.task))
    }

    fn add_group(&mut self, task: Task) -> usize {
        let group = Group { task, first_lane: self.lane_count, busy: 0, ever_used: 0 };
        self.lane_count += u64::from(u64::BITS);
        let at = self.unused_groups.pop().unwrap_or(self.groups.len());
        self.groups.resize(self.groups.len().max(at + 1), group);
        self.groups[at] = group;
        at
    }

    /// Frees the span's lane, and says which it was.
    pub(super) fn end(&mut self, span: SpanId) -> Option<Lane> {
        let placed = self.spans.end(span)?;
        let group = &mut self.groups[placed.group];
        group.busy &= !(1 << placed.bit);
        if group.busy == 0 {
            self.unused_groups.push(placed.group);
        }
        Some(self.lane(placed))
    }

    pub(super) fn of(&self, span: SpanId) -> Option<Lane> {
        self.spans.span(span).map(|&placed| self.lane(placed))
    }

    fn lane(&self, placed: Placed) -> Lane {
        Lane(self.groups[placed.group].first_lane + u64::from(placed.bit))
    }

    /// The open spans, in no order.
    pub(super) fn open(&self) -> impl Iterator<Item = (SpanId, SiteId)> {
        self.spans.spans().iter().map(|(&span, placed)| (span, placed.site))
    }
}
