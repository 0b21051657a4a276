//! What the text and the JSON of `slow` both say about a call.

use aftertrace_core::trace::{Catalog, Nanos, Printable};

use crate::analysis::slow::breakdown::{Activity, Overlap};
use crate::analysis::slow::diagnosis::Diagnosis;
use crate::analysis::slow::selection::WholeCall;
use crate::print::{Count, DurationText, Timestamp, call_text, location, thread_text};

/// The cause in plain words.
pub fn explain(catalog: &Catalog, diagnosis: &Diagnosis) -> String {
    let Diagnosis { call, parts, blocker, extra, alone, chain, .. } = diagnosis;
    let Some(main) = parts.first().filter(|_| *extra > Nanos(0)) else {
        return "It took no longer than the typical call.".to_owned();
    };
    let name = |site| Printable(&catalog.site(site).name);
    let at = |site| location(catalog.site(site)).map(|place| format!(" at {place}")).unwrap_or_default();
    let (here, usual) = (main.this.calls, main.typical.calls);
    let place = match main.activity {
        Activity::Running(site) if site == call.site => "its own code, or an untraced call or wait".to_owned(),
        Activity::Running(site) if usual == 0 && !alone => {
            format!("{}{}, which the typical call does not reach", name(site), at(site))
        }
        Activity::Running(site) if usual > 0 && here >= 2 * usual => {
            format!("{}{}, called {} times against {}", name(site), at(site), Count(here), Count(usual))
        }
        Activity::Running(site) => format!("{}{}", name(site), at(site)),
        Activity::Waiting(site) => format!("waiting in {}{}, on no thread", name(site), at(site)),
        Activity::Inside(site) => format!("{}{}, which may have been running or waiting", name(site), at(site)),
        Activity::Lost => "a stretch whose records are lost".to_owned(),
    };
    let which = if *alone { "whole" } else { "extra" };
    let share = match Nanos(main.this.time.saturating_sub(main.typical.time)) {
        most if most.0 >= extra.0 - extra.0 / 20 => format!("The {which}"),
        most => format!("{} of the {which}", DurationText(most)),
    };
    let mut text = format!("{share} {} went to {place}.", DurationText(*extra));
    if let Some(Overlap { thread, site, fields, since, end: Some(end), .. }) =
        blocker.as_ref().filter(|_| chain.source.is_none() && chain.suspect.is_none())
    {
        text += &format!(
            " It was most likely held up by {}{} on {}, which ran for {} and ended {} before this call went on.",
            call_text(catalog, *site, fields.as_fields()),
            at(*site),
            thread_text(catalog, *thread),
            DurationText(end.since(*since)),
            DurationText(main.this.longest.1.since(*end)),
        );
    }
    text
}

/// The command that shows a call with a little of the time around it. `source` names the trace on a command line.
pub fn open_command(source: &str, call: &WholeCall) -> String {
    let margin = Nanos(call.duration().0 / 4);
    // A timestamp is printed in whole microseconds, so the end is rounded up.
    let until = call.end.0.saturating_add(margin.0).div_ceil(1000);
    let since = Timestamp(call.since.since(margin));
    format!("aftertrace open {source} --since {since}s --until {}.{:06}s", until / 1_000_000, until % 1_000_000)
}
