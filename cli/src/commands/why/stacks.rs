//! Each thread's open calls, with deep recursion folded.

use std::io;

use aftertrace_core::trace::{Datum, Nanos, OpenFrame, Site, SiteKind, Start};

use crate::analysis::why::EndState;
use crate::print::{DurationText, Printer, TextStyle, call_text, location, plural, thread_text};

const LONGEST_CYCLE: usize = 8;
const INNERMOST_LINES: usize = 24;
const OUTERMOST_LINES: usize = 12;

enum StackLine<'a> {
    Frame(&'a OpenFrame),
    /// This many frames repeat those around them.
    Recursion(usize),
    /// This many frames are left out of a stack that is too long.
    Omitted(usize),
}

pub fn write(state: &EndState, all: bool, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &state.summary.labelled;
    let mut stacks: Vec<_> = state.open.stacks().collect();
    stacks.sort_by_key(|&(thread, _)| Some(thread) != catalog.ending.thread);
    if stacks.is_empty() {
        writeln!(out, "\nNo calls were open.")?;
    }
    for (thread, stack) in stacks {
        let (name, tid) = (thread_text(catalog, thread), catalog.thread(thread).tid);
        out.heading(format_args!("Open calls of {name}, tid {tid}, innermost first"))?;
        if state.summary.tally.is_stale(thread) {
            out.paragraph(2, "Stale: the thread found no room for its later records, and may have left these calls.")?;
        }
        let frames: Vec<_> = stack.iter().rev().collect();
        for line in if all { frames.into_iter().map(StackLine::Frame).collect() } else { shorten(fold(&frames)) } {
            match line {
                StackLine::Frame(frame) => write_frame(state, frame, out)?,
                StackLine::Recursion(count) => write_gap(out, count as u64, "of the same recursion")?,
                StackLine::Omitted(count) => write_gap(out, count as u64, "(--all lists them)")?,
            }
        }
    }
    Ok(())
}

fn write_gap(out: &mut Printer<'_>, count: u64, note: &str) -> io::Result<()> {
    writeln!(out, "{:11}… {} {note}", "", plural(count, "more frame"))
}

fn write_frame(state: &EndState, frame: &OpenFrame, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &state.summary.labelled;
    let site = catalog.site(frame.site);
    if let (SiteKind::FramesNotKept, Some(Datum::Uint(count))) = (site.kind, frame.fields.as_fields().get(0)) {
        return write_gap(out, count, "that the recorder did not keep");
    }
    let age = if site.untimed { String::new() } else { age(state, frame.since, frame.start) };
    out.hanging(&format!("{age:>9}  "), &call_text(catalog, frame.site, state.fields(frame)))?;
    write_location(site, out)
}

pub fn write_location(site: &Site, out: &mut Printer<'_>) -> io::Result<()> {
    let Some(place) = location(site) else { return Ok(()) };
    writeln!(out, "{:13}{}", "", out.screen.paint(TextStyle::Faint, format_args!("at {place}")))
}

/// How long a call or span has been open. If its start is unknown, that is a lower bound.
pub fn age(state: &EndState, since: Nanos, start: Start) -> String {
    format!("{}{}", if start == Start::Unknown { ">" } else { "" }, DurationText(state.time.since(since)))
}

/// Folds recursion. Of each cycle of frames that repeats five times or more, it keeps the first two and the last
/// repetition.
fn fold<'a>(mut frames: &[&'a OpenFrame]) -> Vec<StackLine<'a>> {
    let mut lines = Vec::new();
    while let Some(&first) = frames.first() {
        let cycle = (1..=LONGEST_CYCLE.min(frames.len())).find_map(|period| {
            let repeating = frames.iter().zip(&frames[period..]).take_while(|(a, b)| a.site == b.site).count();
            let turns = 1 + repeating / period;
            (turns >= 5).then_some((period, turns * period))
        });
        let Some((period, length)) = cycle else {
            lines.push(StackLine::Frame(first));
            frames = &frames[1..];
            continue;
        };
        lines.extend(frames[..2 * period].iter().copied().map(StackLine::Frame));
        lines.push(StackLine::Recursion(length - 3 * period));
        lines.extend(frames[length - period..length].iter().copied().map(StackLine::Frame));
        frames = &frames[length..];
    }
    lines
}

/// Leaves out the middle of a long stack. Recursion with no fixed cycle, as in a parser, is still long after folding.
fn shorten(mut lines: Vec<StackLine<'_>>) -> Vec<StackLine<'_>> {
    if lines.len() > INNERMOST_LINES + OUTERMOST_LINES + 1 {
        let middle = lines.drain(INNERMOST_LINES..lines.len() - OUTERMOST_LINES);
        let count = middle.map(|line| if let StackLine::Recursion(count) = line { count } else { 1 }).sum();
        lines.insert(INNERMOST_LINES, StackLine::Omitted(count));
    }
    lines
}
