//! `slow`: why the slowest calls of a function were slow.
//!
//! It reads the source three times: for every function's durations, to pick the calls, and to take those apart.

mod json;
mod text;

use std::io::Write;

use aftertrace_core::trace::{Nanos, Open};
use anyhow::Result;

use crate::analysis::profile::{Grouping, Profile};
use crate::analysis::slow::breakdown::Probe;
use crate::analysis::slow::diagnosis::Finding;
use crate::analysis::slow::selection::{Call, Picked};
use crate::analysis::slow::target::Target;
use crate::input::source::Source;
use crate::print::Screen;

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "slow")]
pub struct Options {
    /// How many of the slowest calls to explain
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    pub top: u16,
}

struct Report<'a> {
    /// The words that name the source on a command line.
    arguments: &'a str,
    profile: &'a Profile,
    target: Target<'a>,
    histogram: Vec<crate::analysis::slow::selection::Bucket>,
    typical: Call,
    findings: Vec<Finding>,
}

/// `name` picks the function and cuts nothing, since what other threads did is part of the answer.
pub fn report(
    source: &Source<'_>,
    name: Option<&str>,
    options: Options,
    json: bool,
    screen: Screen,
    out: &mut dyn Write,
) -> Result<()> {
    let profile = Profile::read(source, Grouping::default())?;
    let target = Target::choose(&profile, name)?;
    let Picked { histogram, typical, slowest } =
        crate::analysis::slow::selection::pick(source, &target, options.top.into())?;
    let (mut usual, mut probes) = (Probe::new(typical), slowest.into_iter().map(Probe::new).collect::<Vec<_>>());
    let (mut open, mut number) = (Open::new(), 0);
    source.scan(|catalog, record| {
        number += 1;
        let closed = open.push(record);
        for probe in probes.iter_mut().chain([&mut usual]) {
            probe.push(catalog, &open, number, record, closed.as_ref());
        }
    })?;
    let findings = probes.into_iter().map(|mut probe| {
        probe.finish(&profile.summary.catalog, &open);
        Finding::new(&profile, target.row, probe, &usual)
    });
    let findings = findings.collect();
    let report =
        Report { arguments: &source.arguments, profile: &profile, target, histogram, typical: usual.call, findings };
    if json {
        writeln!(out, "{}", json::report(&report))?
    } else {
        text::write(&report, screen, out)?
    }
    Ok(())
}

impl Report<'_> {
    /// The command that shows a call with a little of the time around it.
    fn open_command(&self, call: &Call) -> String {
        let margin = Nanos(call.duration().0 / 4);
        let (since, until) = (call.since.since(margin).0 / 1000, call.end.0.saturating_add(margin.0).div_ceil(1000));
        let cut = [("since", since), ("until", until)].map(|(flag, us)| format!("--{flag} {}", seconds(us)));
        format!("aftertrace open {} {}", self.arguments, cut.join(" "))
    }
}

fn seconds(micros: u64) -> String {
    format!("{}.{:06}s", micros / 1_000_000, micros % 1_000_000)
}
