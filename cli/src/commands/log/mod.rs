//! `log`: the events, as log lines or as JSON Lines.

mod folded_gaps;
mod json;
mod text;

use aftertrace_core::trace::Level;
use anyhow::Result;
use folded_gaps::FoldedGaps;

use super::listing::Listing;
use crate::analysis::log::EventLog;
use crate::input::cut::View;
use crate::input::locate::SourceArgs;
use crate::print::{GrowingLabels, Printer, WallClock};

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "log")]
pub struct Options {
    /// Only events of this level or a more severe one: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    pub level: Option<Level>,
    /// Keep printing what a running process logs, as `tail -f` does
    #[arg(short, long)]
    pub follow: bool,
}

fn level(text: &str) -> Result<Level, &'static str> {
    let name = match text.trim().to_lowercase().as_str() {
        "err" | "errors" => "error".to_owned(),
        "warning" | "warnings" => "warn".to_owned(),
        name => name.to_owned(),
    };
    Level::ALL.into_iter().find(|level| level.name() == name).ok_or("the levels are error, warn, info, debug and trace")
}

pub fn report(arguments: &SourceArgs, options: Options, out: &mut Printer<'_>) -> Result<()> {
    let Listing { summary, source } = Listing::begin(arguments, View::Log, options.follow, out)?;
    let (mut log, clock) = (EventLog::new(options.level.unwrap_or(Level::Trace)), WallClock::of(&summary.catalog));
    let mut gaps = FoldedGaps::of(&summary).filter(|_| !out.wants_json && !options.follow);
    let (mut labels, mut is_empty) = (GrowingLabels(summary.labelled), true);
    source.pass()?.without_progress().batches(|catalog, batch| {
        let labelled = labels.update(catalog);
        for record in batch.iter() {
            // Before the first event, the header speaks for the gaps.
            if let Some(gaps) = gaps.take_if(|gaps| gaps.ends_before(record)).filter(|_| !is_empty) {
                text::write_gaps(clock.as_ref(), &gaps, out)?;
            }
            let is_folded = gaps.as_mut().is_some_and(|gaps| gaps.add(record));
            let Some(entry) = log.push(catalog, record).filter(|_| !is_folded) else { continue };
            if out.wants_json {
                out.json(json::line_json(catalog, clock.as_ref(), record, &entry))?;
                continue;
            }
            if std::mem::take(&mut is_empty) {
                writeln!(out)?;
            }
            text::write_line(labelled, clock.as_ref(), record, &entry, out)?;
        }
        if options.follow {
            out.stream.flush()?;
        }
        Ok(())
    })?;
    if let Some(gaps) = gaps.filter(|_| !is_empty) {
        text::write_gaps(clock.as_ref(), &gaps, out)?;
    }
    if is_empty && !out.wants_json && summary.tally.records > 0 {
        let level = options.level.map(|level| format!(" at level {} or above", level.name())).unwrap_or_default();
        let remaining = if summary.tally.losses.is_empty() { "" } else { " among the records that remain" };
        writeln!(out)?;
        out.paragraph(0, &format!("No events{level}{remaining}; `aftertrace show` prints the other records."))?;
    }
    Ok(())
}
