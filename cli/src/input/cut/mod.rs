//! Reading a part of a trace, as a stream that keeps the promises of a reader.

mod clock_time;
mod conditions;
mod long_call_prepass;
mod lookup_prepass;
mod plan;
mod reader;
mod select;
mod time_argument;
mod value_patterns;
mod window;

use aftertrace_core::trace::{Nanos, SpanId};
use anyhow::Result;
pub use plan::CutPlan;
pub use time_argument::TimeArgument;
use value_patterns::{FieldPattern, TextPattern};

use crate::input::source::TraceSource;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Cuts")]
pub struct Cuts {
    /// Only this long before the last record, such as 500ms
    #[arg(long, value_name = "DURATION", value_parser = nanos, conflicts_with_all = ["since", "until"])]
    pub last: Option<Nanos>,
    /// Only from this time: 17:29:00, 2026-03-14T17:29:00Z, '10min ago', or 1.5s after the start of the trace
    #[arg(long, value_name = "TIME")]
    pub since: Option<TimeArgument>,
    /// Only up to this time
    #[arg(long, value_name = "TIME")]
    pub until: Option<TimeArgument>,
    /// Only this thread: its number, system id or name; may be repeated
    #[arg(long = "thread", value_name = "THREAD")]
    pub threads: Vec<String>,
    /// Only what has this name, target or FILE:LINE, and what happens inside it; `*` matches any text; may be repeated
    #[arg(long, value_name = "NAME")]
    pub name: Vec<String>,
    /// Only what has this value, and what happens inside it; `*` matches any text; may be repeated
    #[arg(long = "where", value_name = "FIELD=VALUE")]
    pub fields: Vec<FieldPattern>,
    /// Only what has this text in its name or a value, and what happens inside it; may be repeated
    #[arg(long = "grep", value_name = "TEXT")]
    pub texts: Vec<TextPattern>,
    /// Only the span with this number, and what happens inside it; may be repeated
    #[arg(long = "span", value_name = "ID", value_parser = span_id)]
    pub spans: Vec<SpanId>,
    /// Only calls, spans and polls that took at least this long, or never ended
    #[arg(long, value_name = "DURATION", value_parser = nanos)]
    pub min_duration: Option<Nanos>,
}

fn nanos(text: &str) -> Result<Nanos, String> {
    let duration = aftertrace_core::units::parse_duration(text).map_err(|error| error.to_string())?;
    Ok(Nanos(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
}

/// Takes `7`, or `checkout#7` as reports print it.
fn span_id(text: &str) -> Result<SpanId, &'static str> {
    let number = text.rsplit('#').next().and_then(|number| number.trim().parse().ok());
    number.and_then(SpanId::new).ok_or("a span's id is a number from 1, which `show` and `log` print after `#`")
}

/// What a report does with the records, which decides what the cuts leave of a match's surroundings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    /// It adds them up. A kept span has all its polls, since its busy time would be wrong without the short ones.
    Totals,
    /// It shows each of them, so `--min-duration` applies to polls too.
    Timeline,
    /// It shows the events. Only those are cut, so that each still has the calls and spans around it.
    Log,
}

impl Cuts {
    /// Whether a cut other than by time applies.
    pub fn selects(&self) -> bool {
        Cuts { last: None, since: None, until: None, ..self.clone() } != Cuts::default()
    }

    /// Whether `--where`, `--grep` or `--span` applies.
    pub fn looks_up(&self) -> bool {
        *self != self.without_lookups()
    }

    pub fn without_lookups(&self) -> Cuts {
        Cuts { fields: Vec::new(), texts: Vec::new(), spans: Vec::new(), ..self.clone() }
    }

    /// The part of `whole` that the cuts keep. Any cut costs one extra pass over the trace.
    pub fn apply<'a>(&self, whole: TraceSource<'a>, view: View) -> Result<TraceSource<'a>> {
        Ok(CutPlan::new(self, &whole)?.map_or(whole.clone(), |plan| plan.apply(whole, view)))
    }
}
