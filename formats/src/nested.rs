//! Strict stacks, for formats in which only the top frame can end.

use aftertrace_core::trace::{Kind, Nanos, Outcome, Record, StackFrame, Start, Step, Tracker};

/// Rewrites records so that every exit and suspend closes the top frame of its thread.
///
/// Frames above one that ends out of order are closed as [`Outcome::Interrupted`], and opened again at the same time
/// as [`Start::Continued`], so each keeps its total duration.
#[derive(Debug, Default)]
pub(crate) struct Nested {
    now: Nanos,
    open: Tracker<StackFrame>,
}

impl Nested {
    /// Passes the record to `emit`, along with the records that interrupt and continue any frames above it.
    #[inline]
    pub(crate) fn push(&mut self, record: Record<'_>, mut emit: impl FnMut(Record<'_>)) {
        self.now = record.time;
        match self.open.track(record) {
            Step::Push { site, span, .. } => self.open.push(record.thread, StackFrame { site, span, key: 0 }),
            Step::Pop { data, outcome, above: above @ 1.., .. } => {
                let stack = self.open.stack(record.thread);
                let interrupted = &stack[stack.len() - above as usize..];
                let supplied = |kind| Record::new(record.time, record.thread, kind);
                interrupted.iter().rev().for_each(|frame| emit(supplied(frame.closing(Outcome::Interrupted, 0))));
                emit(Record { kind: data.closing(outcome, 0), ..record });
                return interrupted.iter().for_each(|frame| emit(supplied(frame.opening(Start::Continued))));
            }
            // A stray exit is dropped. Spans are not stored here, so every end of a span is unmatched and passes.
            Step::Unmatched if !matches!(record.kind, Kind::End { .. }) => return,
            Step::Pop { .. } | Step::Begin { .. } | Step::Update { .. } | Step::End { .. } => {}
            Step::Unmatched | Step::Lost | Step::Other => {}
        }
        emit(record);
    }

    /// Closes every open frame as [`Outcome::Unfinished`], at the time of the last record.
    pub(crate) fn finish(&mut self, mut emit: impl FnMut(Record<'_>)) {
        for (thread, frame) in self.open.take_frames() {
            emit(Record::new(self.now, thread, frame.closing(Outcome::Unfinished, 0)));
        }
    }
}
