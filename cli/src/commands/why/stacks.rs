//! Each thread's open calls, with deep recursion folded.

use std::io::{self, Write};

use aftertrace_core::trace::{Catalog, Datum, OpenFrame, SiteKind};

use crate::analysis::why::Moment;
use crate::print::{Screen, Style, call_text, location, plural, thread_text};

const LONGEST_CYCLE: usize = 8;
const INNERMOST_LINES: usize = 24;
const OUTERMOST_LINES: usize = 12;

enum Line<'a> {
    Frame(&'a OpenFrame),
    /// This many frames repeat those around them.
    Recursion(usize),
    /// This many frames are left out of a stack that is too long.
    Omitted(usize),
}

pub fn write(catalog: &Catalog, moment: &Moment, all: bool, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let mut stacks: Vec<_> = moment.open.stacks().collect();
    stacks.sort_by_key(|&(thread, _)| Some(thread) != catalog.ending.thread);
    if stacks.is_empty() {
        writeln!(out, "\nNo calls were open.")?;
    }
    for (thread, stack) in stacks {
        let (name, tid) = (thread_text(catalog, thread), catalog.thread(thread).tid);
        screen.heading(out, format_args!("Open calls of {name}, tid {tid}, innermost first"))?;
        let frames: Vec<_> = stack.iter().rev().collect();
        for line in if all { frames.into_iter().map(Line::Frame).collect() } else { shorten(fold(&frames)) } {
            match line {
                Line::Frame(frame) => write_frame(catalog, moment, frame, screen, out)?,
                Line::Recursion(count) => write_gap(out, count as u64, "of the same recursion")?,
                Line::Omitted(count) => write_gap(out, count as u64, "(--all lists them)")?,
            }
        }
    }
    Ok(())
}

fn write_gap(out: &mut dyn Write, count: u64, note: &str) -> io::Result<()> {
    writeln!(out, "{:11}… {} {note}", "", plural(count, "more frame"))
}

fn write_frame(
    catalog: &Catalog,
    moment: &Moment,
    frame: &OpenFrame,
    screen: Screen,
    out: &mut dyn Write,
) -> io::Result<()> {
    let site = catalog.site(frame.site);
    if let (SiteKind::FramesNotKept, Some(Datum::Uint(count))) = (site.kind, frame.fields.as_fields().get(0)) {
        return write_gap(out, count, "that the recorder did not keep");
    }
    let span = frame.span.and_then(|span| moment.open.span(span));
    let call = call_text(catalog, frame.site, span.map_or(&frame.fields, |span| &span.fields).as_fields());
    let age = if site.untimed { String::new() } else { moment.age(frame.since, frame.start) };
    screen.hanging(out, &format!("{age:>9}  "), &call)?;
    location(site)
        .map_or(Ok(()), |place| writeln!(out, "{:13}{}", "", screen.paint(Style::Faint, format!("at {place}"))))
}

/// Keeps the first two and the last turn of each cycle that repeats five times or more.
fn fold<'a>(mut frames: &[&'a OpenFrame]) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    while let Some(&first) = frames.first() {
        let cycle = (1..=LONGEST_CYCLE.min(frames.len())).find_map(|period| {
            let repeating = frames.iter().zip(&frames[period..]).take_while(|(a, b)| a.site == b.site).count();
            let turns = 1 + repeating / period;
            (turns >= 5).then_some((period, turns * period))
        });
        let Some((period, length)) = cycle else {
            lines.push(Line::Frame(first));
            frames = &frames[1..];
            continue;
        };
        lines.extend(frames[..2 * period].iter().copied().map(Line::Frame));
        lines.push(Line::Recursion(length - 3 * period));
        lines.extend(frames[length - period..length].iter().copied().map(Line::Frame));
        frames = &frames[length..];
    }
    lines
}

/// Recursion without a fixed cycle, as in a parser, still leaves too many lines.
fn shorten(mut lines: Vec<Line<'_>>) -> Vec<Line<'_>> {
    if lines.len() > INNERMOST_LINES + OUTERMOST_LINES + 1 {
        let middle = lines.drain(INNERMOST_LINES..lines.len() - OUTERMOST_LINES);
        let count = middle.map(|line| if let Line::Recursion(count) = line { count } else { 1 }).sum();
        lines.insert(INNERMOST_LINES, Line::Omitted(count));
    }
    lines
}
