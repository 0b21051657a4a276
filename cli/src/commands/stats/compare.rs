//! `stats --against`: what moved between two traces.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use aftertrace_core::trace::Printable;
use anyhow::Result;

use super::export::{csv_number, csv_text, figures, with_figures};
use super::table::time_cell;
use super::{Options, Times};
use crate::analysis::profile::{Grouping, Profile, Row};
use crate::input::source::Source;
use crate::print::json::Object;
use crate::print::{Count, Screen, Table};

/// One function in the other trace, and in this one.
struct Pair<'a> {
    name: &'a str,
    before: Option<&'a Row>,
    after: Option<&'a Row>,
}

pub fn report(
    [source, other]: [&Source<'_>; 2],
    options: &Options,
    json: bool,
    screen: Screen,
    out: &mut dyn Write,
) -> Result<()> {
    let (after, before) = (Profile::read(source, Grouping::default())?, Profile::read(other, Grouping::default())?);
    let mut pairs = pair_up(&before, &after);
    pairs.truncate(options.top.unwrap_or(usize::MAX));
    if json {
        let side = |row: Option<&Row>| row.map(|row| with_figures(Object::new(), row));
        let rows = pairs.iter().map(|pair| {
            let object = Object::new().text("name", pair.name);
            object.nullable("before", side(pair.before)).nullable("after", side(pair.after))
        });
        writeln!(out, "{}", after.summary.report("compare").raw("against", before.summary.json()).list("rows", rows))?;
    } else if options.csv {
        write_csv(&pairs, out)?;
    } else {
        after.summary.write_text(out, screen)?;
        write!(out, "against ")?;
        before.summary.write_text(out, screen)?;
        writeln!(out)?;
        write_table(&pairs, screen, out)?;
    }
    Ok(())
}

/// Matches rows by name, and those of one name in the order of their lines. The largest move in self time is first.
fn pair_up<'a>(before: &'a Profile, after: &'a Profile) -> Vec<Pair<'a>> {
    let mut by_name: BTreeMap<&str, [Vec<&Row>; 2]> = BTreeMap::new();
    for (side, profile) in [before, after].into_iter().enumerate() {
        let mut rows: Vec<_> = profile.rows.iter().map(|row| (profile.summary.catalog.site(row.site), row)).collect();
        rows.sort_by_key(|(site, _)| (&site.file, site.line));
        rows.into_iter().for_each(|(site, row)| by_name.entry(&site.name).or_default()[side].push(row));
    }
    let mut pairs = Vec::new();
    for (name, [before, after]) in by_name {
        let pair = |index| Pair { name, before: before.get(index).copied(), after: after.get(index).copied() };
        pairs.extend((0..before.len().max(after.len())).map(pair));
    }
    let own = |row: Option<&Row>| row.map_or(0, |row| row.own);
    pairs.sort_by_key(|pair| Reverse(own(pair.before).abs_diff(own(pair.after))));
    pairs
}

fn write_table(pairs: &[Pair<'_>], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new(0, &["name", "count", "±", "self", "±", "p50", "±", "p99", "±"]);
    let figures = |row: Option<&Row>| {
        let times = row.map(|row| (row.calls(), Times::of(row)));
        times.map_or([None; 4], |(calls, times)| [Some(calls), times.own, times.p50, times.p99])
    };
    for pair in pairs {
        let mut cells = vec![Printable(pair.name).to_string()];
        for (index, (before, after)) in figures(pair.before).into_iter().zip(figures(pair.after)).enumerate() {
            cells.push(if index == 0 { Count(after.unwrap_or(0)).to_string() } else { time_cell(after) });
            cells.push(change(before, after));
        }
        table.push(cells);
    }
    table.write(out, screen)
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

fn write_csv(pairs: &[Pair<'_>], out: &mut dyn Write) -> io::Result<()> {
    let keys = figures(&Row::default()).map(|(key, _)| key);
    let titles = ["before", "after"].map(|side| keys.map(|key| format!("{side}_{key}")).join(","));
    writeln!(out, "name,{}", titles.join(","))?;
    pairs.iter().try_for_each(|pair| {
        let side = |row: Option<&Row>| row.map(figures).unwrap_or_default().map(|(_, it)| csv_number(it)).join(",");
        writeln!(out, "{},{},{}", csv_text(pair.name), side(pair.before), side(pair.after))
    })
}
