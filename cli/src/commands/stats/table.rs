//! `stats` for people.

use std::io::{self, Write};

use aftertrace_core::trace::{Nanos, Printable};

use super::Times;
use crate::analysis::profile::{Profile, Row};
use crate::print::{Count, Lasting, Screen, Table, location, plural, thread_text};

pub fn time_cell(nanos: Option<u64>) -> String {
    nanos.map_or("-".to_owned(), |nanos| Lasting(Nanos(nanos)).to_string())
}

pub fn write(profile: &Profile, rows: &[&Row], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let summary = &profile.summary;
    summary.write_text(out, screen)?;
    if profile.rows.is_empty() && summary.tally.records > 0 {
        writeln!(out, "\nThe trace has no calls or spans; `aftertrace show` prints what it has.")?;
    }
    // A task that another thread spawned stays under its parent.
    for group in rows.chunk_by(|a, b| a.thread == b.thread || b.depth > 0) {
        match group[0].thread {
            Some(thread) => screen.heading(out, thread_text(&summary.catalog, thread))?,
            None => writeln!(out)?,
        }
        write_times(profile, group, screen, out)?;
        write_spans(profile, group, screen, out)?;
    }
    let cut_off: u64 = profile.rows.iter().map(|row| row.cut_off).sum();
    if cut_off > 0 {
        writeln!(out)?;
        screen.paragraph(
            out,
            0,
            &format!("Not counted: {} that the trace has only a part of.", plural(cut_off, "call")),
        )?;
    }
    match profile.rows.len() - rows.len() {
        0 => Ok(()),
        more => writeln!(out, "Not shown: {}.", plural(more as u64, "more row")),
    }
}

fn write_times(profile: &Profile, rows: &[&Row], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let titles = ["name", "count", "total", "self", "p50", "p99", "p99.9", "max", "errors", "panics", "where"];
    let mut table = Table::new(0, &titles).with_notes();
    let if_any = |count| if count == 0 { String::new() } else { Count(count).to_string() };
    for row in rows {
        let times = Times::of(row);
        table.push(vec![
            format!("{:1$}{2}", "", 2 * row.depth, Printable(profile.name(row))),
            Count(row.calls()).to_string(),
            time_cell(times.total),
            time_cell(times.own),
            time_cell(times.p50),
            time_cell(times.p99),
            time_cell(times.p999),
            time_cell(times.max),
            if_any(row.errors),
            if_any(row.panics),
            location(profile.summary.catalog.site(row.site)).unwrap_or_default(),
        ]);
    }
    table.write(out, screen)
}

fn write_spans(profile: &Profile, rows: &[&Row], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let mut spans = rows.iter().filter(|row| row.is_span && row.durations.count() > 0).peekable();
    if spans.peek().is_none() {
        return Ok(());
    }
    let mut table = Table::new(0, &["span or task", "busy", "waiting", "busy %", "cancelled"]);
    for row in spans {
        let times = Times::of(row);
        table.push(vec![
            Printable(&profile.path(row).join(" > ")).to_string(),
            time_cell(times.busy),
            time_cell(times.waiting),
            format!("{:.1}", 100.0 * row.busy as f64 / row.total.max(1) as f64),
            if row.cancelled == 0 { String::new() } else { Count(row.cancelled).to_string() },
        ]);
    }
    writeln!(out)?;
    table.write(out, screen)
}
