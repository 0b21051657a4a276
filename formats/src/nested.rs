//! Strict stacks, for formats in which only the top frame can end.

use aftertrace_core::trace::{Frame, Kind, Nanos, Outcome, Record, Start, ThreadId};

/// Rewrites records so that every exit and suspend closes the top frame of its thread.
///
/// Frames above one that ends out of order are closed as [`Outcome::Interrupted`], and opened again at the same time
/// as [`Start::Continued`], so each keeps its total duration.
#[derive(Debug, Default)]
pub(crate) struct Nested {
    now: Nanos,
    stacks: Vec<Vec<Frame>>,
}

impl Nested {
    /// Gives `emit` the record, and whatever must come before and after it.
    #[inline]
    pub(crate) fn push(&mut self, record: Record<'_>, mut emit: impl FnMut(Record<'_>)) {
        self.now = record.time;
        let stack = record.thread.entry(&mut self.stacks);
        match record.kind {
            Kind::Enter { site, .. } => stack.push(Frame { site, span: None, mark: 0 }),
            Kind::Resume { site, span, .. } => stack.push(Frame { site, span: Some(span), mark: 0 }),
            Kind::Exit { above: 0, .. } | Kind::Suspend { above: 0, .. } => {
                let Some(_) = stack.pop() else { return };
            }
            Kind::Exit { above, outcome, .. } | Kind::Suspend { above, outcome, .. } => {
                let Some(at) = stack.len().checked_sub(above as usize + 1) else { return };
                let ended = stack.remove(at);
                let supply = |kind| Record::new(record.time, record.thread, kind);
                stack[at..].iter().rev().for_each(|frame| emit(supply(frame.closing(Outcome::Interrupted, 0))));
                emit(Record { kind: ended.closing(outcome, 0), ..record });
                stack[at..].iter().for_each(|frame| emit(supply(frame.opening(Start::Continued))));
                return;
            }
            _ => {}
        }
        emit(record);
    }

    /// Closes every open frame as [`Outcome::Unfinished`], at the time of the last record.
    pub(crate) fn finish(&mut self, mut emit: impl FnMut(Record<'_>)) {
        for (thread, stack) in (0..).map(ThreadId).zip(&mut self.stacks) {
            for frame in stack.drain(..).rev() {
                emit(Record::new(self.now, thread, frame.closing(Outcome::Unfinished, 0)));
            }
        }
    }
}
