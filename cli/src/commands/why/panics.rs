//! The panics that a process outlived before it exited.

use std::io;

use crate::analysis::why::EndState;
use crate::print::{DurationText, Printer, call_text, plural, thread_text};

pub fn write(state: &EndState, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &state.summary.labelled;
    if !state.panics.is_empty() {
        out.heading("Panics that the process outlived, by how long before")?;
    }
    if state.earlier_panics > 0 {
        writeln!(out, "  ({})", plural(state.earlier_panics, "earlier panic"))?;
    }
    for panic in &state.panics {
        let event = &panic.event;
        let age = DurationText(state.time.since(event.time));
        out.hanging(&format!("{age:>9}  "), &thread_text(catalog, event.thread))?;
        out.paragraph(11, &call_text(catalog, event.site, event.fields.as_fields()))?;
        for call in &panic.calls {
            out.hanging("           in ", &call_text(catalog, call.site, call.fields.as_fields()))?;
        }
    }
    Ok(())
}
