//! Gives each open span a track among those of its task.
//!
//! Spans overlap freely, so no two open spans can share a track. But viewers are slow with many tracks, so a span
//! reuses a track that an earlier span of its task has left.

use aftertrace_core::trace::{SiteId, SpanId, Tracker};

/// A root span with all that descends from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Task {
    pub(crate) site: SiteId,
    pub(crate) root: SpanId,
}

/// One of a task's tracks. Its number is unique in the trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpanTrack(pub(crate) u64);

#[derive(Debug, Default)]
pub(super) struct SpanTracks {
    spans: Tracker<(), Placement>,
    groups: Vec<TrackGroup>,
    unused_groups: Vec<usize>,
    track_count: u64,
}

#[derive(Clone, Copy, Debug)]
struct Placement {
    site: SiteId,
    group: usize,
    bit: u32,
}

/// Up to 64 tracks of one task. `busy` and `ever_used` have a bit for each.
#[derive(Clone, Copy, Debug)]
struct TrackGroup {
    task: Task,
    first_track: u64,
    busy: u64,
    ever_used: u64,
}

impl SpanTracks {
    /// Finds a track for a span that begins. If the track is new, also returns its task, to name it by.
    pub(super) fn begin(&mut self, site: SiteId, span: SpanId, parent: Option<SpanId>) -> (SpanTrack, Option<Task>) {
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
        self.spans.begin(span, Placement { site, group: at, bit });
        (SpanTrack(group.first_track + u64::from(bit)), is_new.then_some(group.task))
    }

    fn add_group(&mut self, task: Task) -> usize {
        let group = TrackGroup { task, first_track: self.track_count, busy: 0, ever_used: 0 };
        self.track_count += u64::from(u64::BITS);
        let at = self.unused_groups.pop().unwrap_or(self.groups.len());
        self.groups.resize(self.groups.len().max(at + 1), group);
        self.groups[at] = group;
        at
    }

    /// Frees the span's track, and returns it.
    pub(super) fn end(&mut self, span: SpanId) -> Option<SpanTrack> {
        let placed = self.spans.end(span)?;
        let group = &mut self.groups[placed.group];
        group.busy &= !(1 << placed.bit);
        if group.busy == 0 {
            self.unused_groups.push(placed.group);
        }
        Some(self.track(placed))
    }

    pub(super) fn of(&self, span: SpanId) -> Option<SpanTrack> {
        self.spans.span(span).map(|&placed| self.track(placed))
    }

    fn track(&self, placed: Placement) -> SpanTrack {
        SpanTrack(self.groups[placed.group].first_track + u64::from(placed.bit))
    }

    /// The open spans, in no order.
    pub(super) fn open(&self) -> impl Iterator<Item = (SpanId, SiteId)> {
        self.spans.spans().iter().map(|(&span, placed)| (span, placed.site))
    }
}
