//! The sum of a log's gaps. The long history has a gap after nearly every record, and a line for each would bury the events.

use std::collections::BTreeMap;

use aftertrace_core::trace::{Kind, LossCause, Nanos, Record};

use crate::input::summary::{Loss, Summary};

/// Up to this many gaps, besides each thread's first, keep their own lines.
const MOST_UNFOLDED: u64 = 8;

pub struct FoldedGaps {
    /// When the last gap ends, or else the log.
    pub until: Nanos,
    pub losses: BTreeMap<LossCause, Loss>,
}

impl FoldedGaps {
    /// `None` if the trace has few gaps.
    pub fn of(summary: &Summary) -> Option<FoldedGaps> {
        let (tally, last_gap_end) = (&summary.tally, summary.completeness().last_gap_end);
        let end = summary.cut.as_ref().and_then(|cut| cut.until).into_iter().chain(last_gap_end).min();
        let folded = FoldedGaps { until: end.unwrap_or(summary.end()), losses: BTreeMap::new() };
        (tally.lost().gaps > tally.losses.len() as u64 + MOST_UNFOLDED).then_some(folded)
    }

    /// Adds the record to the sum if it is a gap, and says whether it is.
    pub fn add(&mut self, record: Record<'_>) -> bool {
        let Kind::Lost { count, cause } = record.kind else { return false };
        self.losses.entry(cause).or_default().add(Loss::of_gap(count));
        true
    }

    /// Whether the sum belongs before this record.
    pub fn ends_before(&self, record: Record<'_>) -> bool {
        record.time > self.until
    }
}
