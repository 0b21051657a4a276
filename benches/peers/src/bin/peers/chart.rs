//! The table's costs as an SVG bar chart: rings on the left, streams on the right.

use peers::job::{Mode, Work};

use crate::figures::{Row, groups, number};
use crate::lineup::Side;

const PANEL_WIDTH: f64 = 470.0;
const NAME_WIDTH: f64 = 150.0;
const BAR_WIDTH: f64 = 200.0;
const LINE: f64 = 22.0;
const MARGIN: f64 = 20.0;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328}.head{font-weight:600}.note{fill:#59636e}\
    .ours{fill:#0969da}.peer{fill:#8c959f}.floor{fill:#d1d9e0}.mean{opacity:.35}";

pub fn draw(rows: &[Row], pair_ns: f64) -> String {
    let (mut body, mut top) = (String::new(), 84.0);
    for work in [Work::Call, Work::Arguments, Work::Span] {
        let panels: Vec<_> = groups(rows).filter(|group| group[0].entry.work == work).collect();
        // The two panels of one kind of work share a scale.
        let longest = panels.iter().copied().flatten().filter_map(|row| row.mean_ns).fold(pair_ns, f64::max);
        for group in &panels {
            let left = MARGIN + if group[0].entry.mode == Mode::Ring { 0.0 } else { PANEL_WIDTH };
            body += &format!("<g transform='translate({left} {top})'>\n{}</g>\n", panel(group, BAR_WIDTH / longest));
        }
        top += panels.iter().map(|group| group.len() + 2).max().unwrap_or(0) as f64 * LINE;
    }
    let (width, height) = (2.0 * PANEL_WIDTH + MARGIN, top - LINE);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' height='{height}'>\n\
         <title>Nanoseconds a call, for aftertrace and its peers</title>\n<style>{STYLE}</style>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='{MARGIN}' y='28' class='head'>Nanoseconds a call, on the calling thread. Shorter is better.</text>\n\
         <text x='{MARGIN}' y='48' class='note'>Solid: the best round. Pale, and in brackets: the mean. \
         Each kind of work has its own scale. Reading the clock twice takes {pair_ns:.1} ns.</text>\n{body}</svg>\n"
    )
}

fn panel(group: &[Row], scale: f64) -> String {
    let mut svg = format!("<text class='head'>{}</text>\n", group[0].entry.group());
    let mut rows: Vec<_> = group.iter().filter_map(|row| Some((row, row.best_ns?, row.mean_ns?))).collect();
    rows.sort_by(|one, other| one.1.total_cmp(&other.1));
    for (line, (row, best, mean)) in (1..).zip(rows) {
        let class = match row.entry.side() {
            Side::Ours => "ours",
            Side::Peer => "peer",
            Side::Floor => "floor",
        };
        let baseline = f64::from(line) * LINE;
        svg += &format!("<text y='{baseline}'>{}</text>", row.entry.name);
        for (length, shade) in [(mean, " mean"), (best, "")] {
            let (y, width) = (baseline - 12.0, length * scale);
            svg += &format!("<rect x='{NAME_WIDTH}' y='{y}' width='{width:.1}' height='15' class='{class}{shade}'/>");
        }
        let lossy = row.kept.filter(|&kept| kept < 99.9).map(|kept| format!(", kept {:.0}%", kept.floor()));
        let (x, rest) = (NAME_WIDTH + mean * scale + 6.0, format!("({}){}", number(mean), lossy.unwrap_or_default()));
        svg += &format!("<text x='{x:.1}' y='{baseline}'>{} <tspan class='note'>{rest}</tspan></text>\n", number(best));
    }
    svg
}
