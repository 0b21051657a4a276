//! The figures as Markdown: the table, the aims, and where a peer is ahead.

use peers::job::{Mode, Work};

use crate::figures::{Row, groups, number};
use crate::lineup::Side;

const MOST_PAIRS: f64 = 1.15;
const LEAST_LEAD: f64 = 3.0;
const MOST_P999_NS: f64 = 500.0;

struct Column {
    title: &'static str,
    figure: fn(&Row) -> Option<f64>,
    /// A percentage, of which more is better. Of all others, less is.
    is_share: bool,
}

const COLUMNS: &[Column] = &[
    Column { title: "Pairs", figure: |row| row.pairs, is_share: false },
    Column { title: "Best ns", figure: |row| row.best_ns, is_share: false },
    Column { title: "Mean ns", figure: |row| row.mean_ns, is_share: false },
    Column { title: "2 threads ns", figure: |row| row.two_threads_ns, is_share: false },
    Column { title: "p99.9 ns", figure: |row| row.p999_ns, is_share: false },
    Column { title: "Max µs", figure: |row| row.max_us, is_share: false },
    Column { title: "CPU ns", figure: |row| row.cpu_ns, is_share: false },
    Column { title: "Peak MiB", figure: |row| row.peak_mib, is_share: false },
    Column { title: "Bytes", figure: |row| row.bytes, is_share: false },
    Column { title: "Kept", figure: |row| row.kept, is_share: true },
    Column { title: "Kept, 2 threads", figure: |row| row.kept_of_two, is_share: true },
];

impl Column {
    fn cell(&self, row: &Row) -> String {
        match (self.figure)(row) {
            None => "–".to_owned(),
            // Rounded down, so that only everything is 100%.
            Some(share) if self.is_share => format!("{}%", (share * 10.0).floor() / 10.0),
            Some(value) => number(value),
        }
    }

    /// Less is better.
    fn cost(&self, row: &Row) -> Option<f64> {
        (self.figure)(row).map(|value| if self.is_share { -value } else { value })
    }
}

pub fn table(rows: &[Row]) -> String {
    let titles: Vec<_> = COLUMNS.iter().map(|column| column.title).collect();
    let mut text = format!("| Tracer | {} |\n|---|{}\n", titles.join(" | "), "--:|".repeat(titles.len()));
    for group in groups(rows) {
        text += &format!("| **{}** |\n", group[0].entry.group());
        for row in group {
            let cells: Vec<_> = COLUMNS.iter().map(|column| column.cell(row)).collect();
            text += &format!("| {} | {} |\n", row.entry.name, cells.join(" | "));
        }
    }
    for row in rows {
        for (problem, count) in &row.failures {
            text += &format!("\nFailed in {count} runs: {}, {problem}\n", row.entry.id());
        }
    }
    text
}

pub fn aims(rows: &[Row]) -> String {
    let mut text = "| Aim | Measured | |\n|---|---|---|\n".to_owned();
    let mut add = |aim: String, measured: String, met: bool| {
        text += &format!("| {aim} | {measured} | {} |\n", if met { "met" } else { "**missed**" });
    };
    for group in groups(rows) {
        for row in ours(group) {
            let Some(pairs) = row.pairs else { continue };
            let who = format!("{} ({})", row.entry.group(), row.entry.name);
            if row.entry.work == Work::Call {
                add(format!("{who}, at most {MOST_PAIRS} pairs"), number(pairs), pairs <= MOST_PAIRS);
            } else if let Some((peer, theirs)) = best_peer(group, |row| row.pairs) {
                let measured = format!("{} times ({})", number(theirs / pairs), peer.entry.name);
                add(format!("{who}, {LEAST_LEAD} times the best peer"), measured, theirs / pairs >= LEAST_LEAD);
            }
        }
    }
    for (mode, name) in [(Mode::Ring, "Rings"), (Mode::Stream, "Streams")] {
        let tails = ours(rows).filter(|row| row.entry.mode == mode).filter_map(|row| row.p999_ns);
        if let Some(worst) = tails.max_by(f64::total_cmp) {
            add(format!("{name}: p99.9 under {MOST_P999_NS} ns"), format!("{worst:.0} at worst"), worst < MOST_P999_NS);
        }
    }
    text
}

/// Every figure of ours that a peer in the same group beats.
pub fn losses(rows: &[Row]) -> String {
    let mut text = "| Our row | A peer is ahead in |\n|---|---|\n".to_owned();
    for group in groups(rows) {
        for row in ours(group) {
            let loss = |column: &Column| {
                let (peer, theirs) = best_peer(group, |row| column.cost(row))?;
                let (title, name) = (column.title, peer.entry.name);
                let lost = theirs < column.cost(row)? && column.cell(row) != column.cell(peer);
                lost.then(|| format!("{title}: {} against {} ({name})", column.cell(row), column.cell(peer)))
            };
            let lost: Vec<_> = COLUMNS.iter().filter_map(loss).collect();
            if !lost.is_empty() {
                text += &format!("| {} ({}) | {} |\n", row.entry.group(), row.entry.name, lost.join("; "));
            }
        }
    }
    text
}

fn ours(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().filter(|row| row.entry.side() == Side::Ours)
}

fn best_peer(group: &[Row], cost: impl Fn(&Row) -> Option<f64>) -> Option<(&Row, f64)> {
    let peers = group.iter().filter(|row| row.entry.side() == Side::Peer);
    peers.filter_map(|row| Some((row, cost(row)?))).min_by(|one, other| one.1.total_cmp(&other.1))
}
