//! `show`: the records, as a call tree for each thread or as JSON Lines.

mod json;
mod tree;

use anyhow::Result;
use json::record_json;
use tree::TreePrinter;

use super::listing::Listing;
use crate::input::cut::View;
use crate::input::locate::SourceArgs;
use crate::print::{GrowingLabels, Printer};

pub fn report(arguments: &SourceArgs, follows: bool, out: &mut Printer<'_>) -> Result<()> {
    let Listing { summary, source } = Listing::begin(arguments, View::Timeline, follows, out)?;
    let (mut tree, mut labels) =
        (TreePrinter::new(out.screen, arguments.cuts.looks_up(), follows), GrowingLabels(summary.labelled));
    let read = source.pass()?.without_progress().batches(|catalog, batch| {
        let labelled = labels.update(catalog);
        match out.wants_json {
            true => batch.iter().try_for_each(|record| out.json(record_json(catalog, labelled, record)))?,
            false => tree.write(labelled, batch, out)?,
        }
        if follows {
            tree.flush(catalog, out)?;
            out.stream.flush()?;
        }
        Ok(())
    })?;
    Ok(tree.flush(&read.catalog, out)?)
}
