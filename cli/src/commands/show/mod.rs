//! `show`: the records, as a call tree for each thread or as JSON Lines.

mod follow;
mod json;
mod tree;

use std::io::Write;

use anyhow::Result;
pub use follow::follow;
pub use json::record_json;
pub use tree::TreePrinter;

use crate::input::source::Source;
use crate::print::Screen;

pub fn report(source: &Source<'_>, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let summary = source.survey()?;
    let pass = source.pass()?.without_progress();
    if json {
        writeln!(out, "{}", summary.json())?;
        pass.batches(|catalog, batch| {
            Ok(batch.iter().try_for_each(|record| writeln!(out, "{}", record_json(catalog, record)))?)
        })?;
        return Ok(());
    }
    summary.write_text(out, screen)?;
    let mut printer = TreePrinter::new(screen);
    let read = pass.batches(|catalog, batch| Ok(printer.write(catalog, batch, out)?))?;
    Ok(printer.flush(&read.catalog, out)?)
}
