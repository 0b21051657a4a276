//! `filter`: changes what a running process records.

use aftertrace_core::ring::{FilterMailbox, FilterRequest};
use aftertrace_core::trace::{Nanos, Printable};
use aftertrace_core::units::parse_duration;
use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::failure::Failure;
use crate::input::filter_client::{self, FilterOutcome};
use crate::input::{processes, recordings};
use crate::print::{DurationText, Printer, path_text};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "filter-options")]
pub struct Options {
    /// The process
    #[arg(long, value_name = "N")]
    pub pid: u32,
    /// Levels by target, as in AFTERTRACE_FILTER: info,shop=debug
    #[arg(value_parser = filter_text)]
    pub filter: String,
    /// Go back to the present filter after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = positive_duration)]
    pub duration: Option<Nanos>,
}

/// The process parses the filter, so this checks only that it can be sent.
fn filter_text(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is blank; `info` is the default filter, and `off` records nothing".into()),
        long if long.len() > FilterMailbox::TEXT_BYTES => {
            Err(format!("it has {} bytes, and a request holds {}", long.len(), FilterMailbox::TEXT_BYTES))
        }
        text => Ok(text.to_owned()),
    }
}

fn positive_duration(text: &str) -> Result<Nanos, String> {
    match parse_duration(text).map_err(|error| error.to_string())?.as_nanos() {
        0 => Err("it must be longer than 0; without --for, the filter stays".into()),
        nanos => Ok(Nanos(nanos.try_into().unwrap_or(u64::MAX))),
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "filter")]
struct FilterJson<'a> {
    pid: u32,
    filter: &'a str,
    previous: &'a str,
    for_ns: Option<u64>,
    #[serde(skip_serializing_if = "str::is_empty")]
    warning: &'a str,
}

/// Changes each recording of the process; a plugin has one of its own.
pub fn report(Options { pid, filter, duration }: &Options, out: &mut Printer<'_>) -> Result<()> {
    let request = FilterRequest { filter: filter.clone(), duration_ns: duration.map(|duration| duration.0) };
    for found in processes::recordings_of(*pid)? {
        if recordings::running_at(&found).is_none() {
            bail!(Failure::NotFound(format!("process {pid} has ended; its recording is {}", path_text(&found))));
        }
        let FilterOutcome { previous, answer } = filter_client::ask(&found, &request)
            .with_context(|| format!("cannot change the filter of process {pid}"))?;
        let warning = answer
            .map_err(|problem| Failure::Usage(format!("process {pid} keeps its filter, `{previous}`: {problem}")))?;
        if out.wants_json {
            out.json(FilterJson {
                pid: *pid,
                filter,
                previous: &previous,
                for_ns: request.duration_ns,
                warning: &warning,
            })?;
            continue;
        }
        let lasting = duration.map(|duration| format!(" for {}", DurationText(duration))).unwrap_or_default();
        let (filter, previous) = (Printable(filter), Printable(&previous));
        out.paragraph(0, &format!("Process {pid} took the filter `{filter}`{lasting}, in place of `{previous}`."))?;
        if !warning.is_empty() {
            out.hanging("Warning: ", &Printable(&warning).to_string())?;
        }
    }
    Ok(())
}
