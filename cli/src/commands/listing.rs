//! The start of `show` and `log`, which print their header and then print while they read.

use anyhow::Result;

use super::header::{trace_json, write_header};
use crate::input::cut::{CutPlan, View};
use crate::input::follow::follow;
use crate::input::locate::SourceArgs;
use crate::input::source::TraceSource;
use crate::input::summary::Summary;
use crate::print::Printer;

pub struct Listing {
    pub summary: Summary,
    pub source: TraceSource<'static>,
}

impl Listing {
    /// Opens the source, and prints the header.
    pub fn begin(arguments: &SourceArgs, view: View, follows: bool, out: &mut Printer<'_>) -> Result<Listing> {
        let (summary, source) = if follows {
            follow(arguments, view)?
        } else {
            let whole = arguments.whole()?;
            let plan = CutPlan::new(&arguments.cuts, &whole)?;
            let cut = |view| plan.clone().map_or(whole.clone(), |plan| plan.apply(whole.clone(), view));
            // The header counts what the cuts keep, and not the surroundings that a log reads too.
            (cut(View::Timeline).summarise()?, cut(view))
        };
        if out.wants_json { out.json(trace_json(&summary)) } else { write_header(&summary, out) }?;
        if follows {
            out.stream.flush()?;
        }
        Ok(Listing { summary, source })
    }
}
