//! The open spans and tasks, with alike ones grouped.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::iter::successors;

use aftertrace_core::trace::{Catalog, OpenSpan, Printable, SiteId};

use crate::analysis::why::Moment;
use crate::print::{Count, Screen, Style, call_text, location, plural, thread_text};

/// Also what stops a walk through parents that a damaged file has made a circle of.
const LONGEST_CHAIN: usize = 32;
const SHOWN_OF_A_GROUP: usize = 3;

pub fn write(catalog: &Catalog, moment: &Moment, all: bool, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let spans = moment.open.spans();
    if !spans.is_empty() {
        screen.heading(out, format_args!("Open spans and tasks: {}, oldest first", Count(spans.len() as u64)))?;
    }
    let frames = moment.open.stacks().flat_map(|(thread, stack)| stack.iter().map(move |frame| (frame, thread)));
    let running: HashMap<_, _> = frames.filter_map(|(frame, thread)| Some((frame.span?, thread))).collect();
    for group in groups(moment, &spans) {
        let (shown, rest) = group.split_at(if all { group.len() } else { group.len().min(SHOWN_OF_A_GROUP) });
        for &span in shown {
            let state = running.get(&span.span).map(|&thread| format!("running on {}", thread_text(catalog, thread)));
            let mut last = span;
            for link in chain(moment, span) {
                let call = call_text(catalog, link.site, link.fields.as_fields());
                let lead = format!("{:>9}  ", moment.age(link.since, link.start));
                if link.span == span.span {
                    screen.hanging(out, &lead, &format!("{call}, {}", state.as_deref().unwrap_or("waiting")))?;
                    if let Some(place) = location(catalog.site(span.site)) {
                        writeln!(out, "{:13}{}", "", screen.paint(Style::Faint, format_args!("at {place}")))?;
                    }
                } else {
                    screen.hanging(out, &format!("{lead}  in "), &call)?;
                }
                last = link;
            }
            if let Some(parent) = last.parent {
                let fate = if moment.open.span(parent).is_some() { "and further spans" } else { "no longer open" };
                writeln!(out, "{:13}in span #{}, {fate}", "", parent.get())?;
            }
        }
        if let (Some(oldest), Some(newest)) = (rest.first(), rest.last()) {
            let (count, name) = (Count(rest.len() as u64), Printable(&catalog.site(oldest.site).name));
            let (from, to) = (moment.age(newest.since, newest.start), moment.age(oldest.since, oldest.start));
            screen.paragraph(
                out,
                11,
                &format!("… {count} more {name} alike, {from} to {to} old (--all lists them)"),
            )?;
        }
    }
    if catalog.untracked > 0 {
        let count = plural(catalog.untracked, "span");
        writeln!(out)?;
        let note =
            format!("The table of open spans had no room for {count} or annotations, so some may be missing here.");
        screen.paragraph(out, 0, &note)?;
    }
    Ok(())
}

/// A span and its open ancestors.
fn chain<'a>(moment: &'a Moment, span: &'a OpenSpan) -> impl Iterator<Item = &'a OpenSpan> {
    successors(Some(span), |span| moment.open.span(span.parent?)).take(LONGEST_CHAIN)
}

/// The spans without open children, grouped by the sites of their chains. The others show as their ancestors.
fn groups<'a>(moment: &Moment, spans: &[&'a OpenSpan]) -> Vec<Vec<&'a OpenSpan>> {
    let parents: HashSet<_> = spans.iter().filter_map(|span| span.parent).collect();
    let mut places: HashMap<Vec<SiteId>, usize> = HashMap::new();
    let mut groups: Vec<Vec<&OpenSpan>> = Vec::new();
    for &span in spans.iter().filter(|span| !parents.contains(&span.span)) {
        let place = *places.entry(chain(moment, span).map(|link| link.site).collect()).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(span);
    }
    groups
}
