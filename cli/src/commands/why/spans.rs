//! The open spans and tasks, with similar ones grouped.

use std::collections::{HashMap, HashSet};
use std::io;
use std::iter::successors;

use aftertrace_core::trace::{OpenSpan, Printable, SiteId};

use super::stacks::{age, write_location};
use crate::analysis::why::EndState;
use crate::print::{Count, Printer, call_text, plural, thread_text};

/// How many ancestors of a span are shown. The limit also ends the walk if a damaged file has a cycle of parents.
const LONGEST_CHAIN: usize = 32;
const SHOWN_OF_A_GROUP: usize = 3;

pub fn write(state: &EndState, all: bool, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &state.summary.labelled;
    let spans = state.open.spans();
    if !spans.is_empty() {
        out.heading(format_args!("Open spans and tasks: {}, oldest first", Count(spans.len() as u64)))?;
    }
    let frames = state.open.stacks().flat_map(|(thread, stack)| stack.iter().map(move |frame| (frame, thread)));
    let running: HashMap<_, _> = frames.filter_map(|(frame, thread)| Some((frame.span?, thread))).collect();
    for group in groups(state, &spans) {
        let (shown, rest) = group.split_at(if all { group.len() } else { group.len().min(SHOWN_OF_A_GROUP) });
        for &span in shown {
            let activity =
                running.get(&span.span).map(|&thread| format!("running on {}", thread_text(catalog, thread)));
            let mut last = span;
            for link in chain(state, span) {
                let call = call_text(catalog, link.site, link.fields.as_fields());
                let lead = format!("{:>9}  ", age(state, link.since, link.start));
                if link.span == span.span {
                    out.hanging(&lead, &format!("{call}, {}", activity.as_deref().unwrap_or("waiting")))?;
                    write_location(catalog.site(span.site), out)?;
                } else {
                    out.hanging(&format!("{lead}  in "), &call)?;
                }
                last = link;
            }
            if let Some(parent) = last.parent {
                let fate = match (state.open.span(parent), &state.summary.cut) {
                    (Some(_), _) => "and further spans",
                    (None, Some(cut)) if cut.selects => "which has ended or is outside the cuts",
                    (None, _) => "no longer open",
                };
                writeln!(out, "{:13}in span #{}, {fate}", "", parent.get())?;
            }
        }
        if let (Some(oldest), Some(newest)) = (rest.first(), rest.last()) {
            let (count, name) = (Count(rest.len() as u64), Printable(&catalog.site(oldest.site).name));
            let (from, to) = (age(state, newest.since, newest.start), age(state, oldest.since, oldest.start));
            out.paragraph(11, &format!("… {count} more {name} alike, {from} to {to} old (--all lists them)"))?;
        }
    }
    if catalog.untracked > 0 {
        let count = plural(catalog.untracked, "span");
        writeln!(out)?;
        let note =
            format!("The table of open spans had no room for {count} or annotations, so some may be missing here.");
        out.paragraph(0, &note)?;
    }
    Ok(())
}

/// A span and its open ancestors.
fn chain<'a>(state: &'a EndState, span: &'a OpenSpan) -> impl Iterator<Item = &'a OpenSpan> {
    successors(Some(span), |span| state.open.span(span.parent?)).take(LONGEST_CHAIN)
}

/// The spans that have no open children, grouped by their own and their ancestors' sites. Other spans are shown only as
/// ancestors.
fn groups<'a>(state: &EndState, spans: &[&'a OpenSpan]) -> Vec<Vec<&'a OpenSpan>> {
    let parents: HashSet<_> = spans.iter().filter_map(|span| span.parent).collect();
    let mut places: HashMap<Vec<SiteId>, usize> = HashMap::new();
    let mut groups: Vec<Vec<&OpenSpan>> = Vec::new();
    for &span in spans.iter().filter(|span| !parents.contains(&span.span)) {
        let place = *places.entry(chain(state, span).map(|link| link.site).collect()).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(span);
    }
    groups
}
