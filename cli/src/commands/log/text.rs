//! `log` as text. An event is always one line, so that `grep` finds it whole.

use std::io;

use aftertrace_core::trace::{Catalog, Datum, Level, Nanos, Printable, Record};

use super::folded_gaps::FoldedGaps;
use crate::analysis::log::{Enclosing, LogEntry, LogEvent};
use crate::print::{Printer, TextStyle, Timestamp, WallClock, loss_text, thread_text};

/// Around an event that is deeper than this, calls without arguments are left out.
const SHOWN_IN_FULL: usize = 8;

pub fn write_line(
    catalog: &Catalog,
    clock: Option<&WallClock>,
    record: Record<'_>,
    entry: &LogEntry<'_>,
    out: &mut Printer<'_>,
) -> io::Result<()> {
    write_time(clock, record.time, out)?;
    let LogEvent { site, message, around, .. } = match entry {
        LogEntry::Event(event) => event,
        LogEntry::Lost { count, cause } => {
            let loss = format!("----- {} {}", thread_text(catalog, record.thread), loss_text(*count, *cause));
            return writeln!(out, "{}", out.screen.paint(TextStyle::Alarm, loss));
        }
    };
    let site = catalog.site(*site);
    let style = if site.level <= Level::Warn { TextStyle::Alarm } else { TextStyle::Faint };
    write!(out, "{} ", out.screen.paint(style, format_args!("{:<5}", site.level.name().to_uppercase())))?;
    if !around.is_empty() {
        write!(out, "{}: ", around_text(catalog, around))?;
    }
    match message {
        Some((_, text)) => {
            let message = out.screen.paint(TextStyle::Strong, Datum::Formatted(*text).display(catalog));
            write!(out, "{}: {message}", Printable(&site.name))?;
        }
        None => write!(out, "{}", out.screen.paint(TextStyle::Strong, Printable(&site.name)))?,
    }
    for (slot, datum) in record.fields.iter().filter(|&(slot, _)| Some(slot) != message.map(|(slot, _)| slot)) {
        write!(out, " {}={}", Printable(site.field_name(slot)), datum.display(catalog))?;
    }
    writeln!(out)
}

pub fn write_gaps(clock: Option<&WallClock>, gaps: &FoldedGaps, out: &mut Printer<'_>) -> io::Result<()> {
    gaps.losses.iter().try_for_each(|(&cause, loss)| {
        write_time(clock, gaps.until, out)?;
        writeln!(out, "{}", out.screen.paint(TextStyle::Alarm, format!("----- up to here, {}", loss.sentence(cause))))
    })
}

fn write_time(clock: Option<&WallClock>, time: Nanos, out: &mut Printer<'_>) -> io::Result<()> {
    let time = clock.map_or_else(|| format!("{}s", Timestamp(time)), |it| it.text(time).to_string());
    write!(out, "{} ", out.screen.paint(TextStyle::Faint, time))
}

/// `request#4(id=7) > price`.
fn around_text(catalog: &Catalog, around: &[Enclosing<'_>]) -> String {
    let part = |(at, Enclosing { site, span, fields }): (usize, &Enclosing<'_>)| {
        let is_inner = at + 1 == around.len();
        if around.len() > SHOWN_IN_FULL && span.is_none() && fields.is_empty() && !is_inner {
            return "…".to_owned();
        }
        let number = span.map(|span| format!("#{}", span.get())).unwrap_or_default();
        let values = if fields.is_empty() { String::new() } else { format!("({})", fields.display(catalog, *site)) };
        format!("{}{number}{values}", Printable(&catalog.site(*site).name))
    };
    let mut parts: Vec<_> = around.iter().enumerate().map(part).collect();
    parts.dedup_by(|one, other| one == "…" && other == "…");
    parts.join(" > ")
}
