//! The lines of one thread's stack: traced calls merged with native frames, and what repeats folded.

use aftertrace_core::trace::{Catalog, OpenFrame, SiteKind};

use crate::analysis::native::{NativeFrame, Owner, ThreadStack, match_calls};
use crate::commands::native_stack::shown_frames;

const LONGEST_CYCLE: usize = 8;
const INNERMOST_LINES: usize = 24;
const OUTERMOST_LINES: usize = 12;

#[derive(Clone, Copy)]
pub enum StackLine<'a> {
    /// A traced call, with its native frame if that was found.
    Call(&'a OpenFrame, Option<&'a NativeFrame>),
    Native(&'a NativeFrame),
    /// The calls that follow have no frame, and were entered somewhere among the frames above.
    Unplaced,
    /// This many frames are the runtime's own.
    Runtime(usize),
    /// This many frames repeat those around them.
    Recursion(usize),
    /// This many frames are left out of a stack that is too long.
    Omitted(usize),
    NotKept(u64),
}

impl StackLine<'_> {
    fn repeats(&self, other: &StackLine<'_>) -> bool {
        match (self, other) {
            (StackLine::Call(a, _), StackLine::Call(b, _)) => a.site == b.site,
            (StackLine::Native(a), StackLine::Native(b)) => a.label() == b.label(),
            (StackLine::Runtime(a), StackLine::Runtime(b)) => a == b,
            _ => false,
        }
    }

    fn frames(&self) -> usize {
        match *self {
            StackLine::Call(..) | StackLine::Native(_) => 1,
            StackLine::Runtime(count) | StackLine::Recursion(count) | StackLine::Omitted(count) => count,
            StackLine::NotKept(count) => count as usize,
            StackLine::Unplaced => 0,
        }
    }
}

/// Whether the calls can be matched with the frames one by one. Where either has a gap, they would be out of step.
pub fn can_merge(catalog: &Catalog, calls: &[&OpenFrame], stack: &ThreadStack) -> bool {
    stack.omitted.is_none() && calls.iter().all(|call| catalog.site(call.site).kind != SiteKind::FramesNotKept)
}

/// `calls` have the innermost first. With `all`, nothing is folded.
pub fn lines<'a>(
    catalog: &Catalog,
    calls: &[&'a OpenFrame],
    stack: Option<&'a ThreadStack>,
    all: bool,
) -> Vec<StackLine<'a>> {
    let lines = match stack {
        Some(stack) => merge(catalog, calls, stack, all),
        None => calls.iter().map(|call| StackLine::Call(call, None)).collect(),
    };
    if all { lines } else { shorten(fold(&lines)) }
}

fn merge<'a>(catalog: &Catalog, calls: &[&'a OpenFrame], stack: &'a ThreadStack, all: bool) -> Vec<StackLine<'a>> {
    let (frames, shown) = (&stack.frames, shown_frames(stack));
    let places = match_calls(frames, calls.iter().map(|call| catalog.site(call.site)));
    let (mut calls, mut lines) = (calls.iter().zip(places).peekable(), Vec::new());
    // A call without a frame is listed as far out as it can be: before the next one with a frame, or the runtime's start.
    let end = frames.iter().rposition(|frame| frame.owner == Owner::Program).map_or(frames.len(), |last| last + 1);
    for (index, frame) in frames.iter().zip(shown).map(Some).chain([None]).enumerate() {
        let next_place = calls.clone().find_map(|(_, place)| place);
        if next_place.map_or(index >= end, |place| place == index)
            && calls.peek().is_some_and(|(_, place)| place.is_none())
        {
            lines.extend((index > 0).then_some(StackLine::Unplaced));
            lines.extend(
                std::iter::from_fn(|| calls.next_if(|(_, place)| place.is_none()))
                    .map(|(call, _)| StackLine::Call(call, None)),
            );
        }
        let Some((frame, is_shown)) = frame else { break };
        lines.extend(stack.omitted.filter(|&(at, _)| at == index).map(|(_, count)| StackLine::NotKept(count)));
        match (calls.next_if(|&(_, place)| place == Some(index)), lines.last_mut()) {
            (Some((call, _)), _) => lines.push(StackLine::Call(call, Some(frame))),
            (None, _) if all || is_shown => lines.push(StackLine::Native(frame)),
            (None, Some(StackLine::Runtime(count))) => *count += 1,
            (None, _) => lines.push(StackLine::Runtime(1)),
        }
    }
    lines
}

/// Folds recursion. Of each cycle of lines that repeats five times or more, it keeps the first two and the last
/// repetition.
fn fold<'a>(mut rest: &[StackLine<'a>]) -> Vec<StackLine<'a>> {
    let mut lines = Vec::new();
    while let Some(&first) = rest.first() {
        let cycle = (1..=LONGEST_CYCLE.min(rest.len())).find_map(|period| {
            let repeating = rest.iter().zip(&rest[period..]).take_while(|(a, b)| a.repeats(b)).count();
            let turns = 1 + repeating / period;
            (turns >= 5).then_some((period, turns * period))
        });
        let Some((period, length)) = cycle else {
            lines.push(first);
            rest = &rest[1..];
            continue;
        };
        lines.extend(&rest[..2 * period]);
        lines.push(StackLine::Recursion(rest[2 * period..length - period].iter().map(StackLine::frames).sum()));
        lines.extend(&rest[length - period..length]);
        rest = &rest[length..];
    }
    lines
}

/// Leaves out the middle of a long stack. Recursion with no fixed cycle, as in a parser, is still long after folding.
fn shorten(mut lines: Vec<StackLine<'_>>) -> Vec<StackLine<'_>> {
    if lines.len() > INNERMOST_LINES + OUTERMOST_LINES + 1 {
        let middle = lines.drain(INNERMOST_LINES..lines.len() - OUTERMOST_LINES);
        let count = middle.map(|line| line.frames()).fold(0, usize::saturating_add);
        lines.insert(INNERMOST_LINES, StackLine::Omitted(count));
    }
    lines
}
