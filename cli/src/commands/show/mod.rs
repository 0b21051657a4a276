//! `show`: the records, as a call tree for each thread or as JSON Lines.

mod json;
mod tree;

use anyhow::Result;
use json::record_json;
use tree::TreePrinter;

use super::header::{trace_json, write_header};
use crate::input::follow::follow;
use crate::input::locate::SourceArgs;
use crate::print::Printer;

pub fn report(arguments: &SourceArgs, follows: bool, out: &mut Printer<'_>) -> Result<()> {
    let (summary, source) = match follows {
        true => follow(arguments)?,
        false => arguments.open().and_then(|source| Ok((source.summarise()?, source)))?,
    };
    if out.wants_json { out.json(trace_json(&summary)) } else { write_header(&summary, out) }?;
    if follows {
        out.stream.flush()?;
    }
    let mut tree = TreePrinter::new(out.screen);
    let read = source.pass()?.without_progress().batches(|catalog, batch| {
        match out.wants_json {
            true => batch.iter().try_for_each(|record| out.json(record_json(catalog, record)))?,
            false => tree.write(catalog, batch, out)?,
        }
        if follows {
            tree.flush(catalog, out)?;
            out.stream.flush()?;
        }
        Ok(())
    })?;
    Ok(tree.flush(&read.catalog, out)?)
}
