//! `stats` as text.

use std::io;

use aftertrace_core::trace::{Nanos, Printable};

use crate::analysis::profile::{Profile, ProfileRow};
use crate::analysis::stats::{Comparison, RowFigures};
use crate::commands::header::write_header;
use crate::print::{Count, DurationText, Printer, TextTable, location, plural, thread_text};

fn time_cell(nanos: Option<u64>) -> String {
    nanos.map_or("-".to_owned(), |nanos| DurationText(Nanos(nanos)).to_string())
}

pub fn write(profile: &Profile, rows: &[&ProfileRow], beyond_top: usize, out: &mut Printer<'_>) -> io::Result<()> {
    let summary = &profile.summary;
    write_header(summary, out)?;
    if profile.rows.is_empty() && summary.tally.records > 0 {
        writeln!(out, "\nThe trace has no calls or spans; `aftertrace show` prints what it has.")?;
    }
    // A task that another thread spawned stays under its parent.
    for group in rows.chunk_by(|a, b| a.thread == b.thread || b.depth > 0) {
        match group[0].thread {
            Some(thread) => out.heading(thread_text(&summary.catalog, thread))?,
            None => writeln!(out)?,
        }
        write_times(profile, group, out)?;
        write_spans(profile, group, out)?;
    }
    let cut_off: u64 = profile.rows.iter().map(|row| row.cut_off).sum();
    if cut_off > 0 {
        writeln!(out)?;
        out.paragraph(0, &format!("Not counted: {} that the trace has only a part of.", plural(cut_off, "call")))?;
    }
    let kept: u64 = profile.rows.iter().map(|row| row.kept).sum();
    if kept > 0 {
        if cut_off == 0 {
            writeln!(out)?;
        }
        let calls = plural(kept, "slow call");
        out.paragraph(0, &format!("Not counted: {calls} that only the long history has; see `aftertrace slow`."))?;
    }
    match beyond_top {
        0 => Ok(()),
        more => writeln!(out, "Not shown: {}.", plural(more as u64, "more row")),
    }
}

fn write_times(profile: &Profile, rows: &[&ProfileRow], out: &mut Printer<'_>) -> io::Result<()> {
    let titles = ["name", "count", "total", "self", "p50", "p99", "p99.9", "max", "errors", "panics", "where"];
    let mut table = TextTable::new(0, &titles).with_notes();
    let if_any = |count| if count == 0 { String::new() } else { Count(count).to_string() };
    for row in rows {
        let RowFigures { count, total_ns, self_ns, p50_ns, p99_ns, p999_ns, max_ns, .. } = RowFigures::of(row);
        let name = format!("{:1$}{2}", "", 2 * row.depth, Printable(profile.label(row)));
        let place = location(profile.summary.catalog.site(row.site)).unwrap_or_default();
        let mut cells = vec![name, Count(count).to_string()];
        cells.extend([total_ns, self_ns, p50_ns, p99_ns, p999_ns, max_ns].map(time_cell));
        cells.extend([if_any(row.errors), if_any(row.panics), place]);
        table.push(cells);
    }
    table.write(out)
}

fn write_spans(profile: &Profile, rows: &[&ProfileRow], out: &mut Printer<'_>) -> io::Result<()> {
    let mut spans = rows.iter().filter(|row| row.is_span && row.durations.count() > 0).peekable();
    if spans.peek().is_none() {
        return Ok(());
    }
    let mut table = TextTable::new(0, &["span or task", "busy", "waiting", "of it woken", "busy %", "cancelled"]);
    for row in spans {
        let figures = RowFigures::of(row);
        table.push(vec![
            Printable(&profile.labelled_path(row).join(" > ")).to_string(),
            time_cell(figures.busy_ns),
            time_cell(figures.waiting_ns),
            figures.woken_ns.map(|woken| time_cell(Some(woken))).unwrap_or_default(),
            format!("{:.1}", 100.0 * row.busy as f64 / row.total.max(1) as f64),
            if row.cancelled == 0 { String::new() } else { Count(row.cancelled).to_string() },
        ]);
    }
    writeln!(out)?;
    table.write(out)
}

pub fn write_comparison(comparison: &Comparison, out: &mut Printer<'_>) -> io::Result<()> {
    write_header(&comparison.after, out)?;
    write!(out, "against ")?;
    write_header(&comparison.before, out)?;
    writeln!(out)?;
    let mut table = TextTable::new(0, &["name", "count", "±", "self", "±", "p50", "±", "p99", "±"]);
    let shown =
        |side: Option<RowFigures>| side.map_or([None; 4], |it| [Some(it.count), it.self_ns, it.p50_ns, it.p99_ns]);
    for row in &comparison.rows {
        let mut cells = vec![Printable(&row.label).to_string()];
        for (index, (before, after)) in shown(row.before).into_iter().zip(shown(row.after)).enumerate() {
            cells.push(if index == 0 { Count(after.unwrap_or(0)).to_string() } else { time_cell(after) });
            cells.push(change(before, after));
        }
        table.push(cells);
    }
    table.write(out)
}

fn change(before: Option<u64>, after: Option<u64>) -> String {
    match (before, after) {
        (None, None) => String::new(),
        _ if before == after => "=".to_owned(),
        (None | Some(0), _) => "new".to_owned(),
        (_, None) => "gone".to_owned(),
        (Some(before), Some(after)) => match after as f64 / before as f64 {
            ratio if ratio >= 10.0 => format!("{ratio:.0}×"),
            ratio => format!("{:+.0}%", 100.0 * (ratio - 1.0)),
        },
    }
}
