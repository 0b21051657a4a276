//! Reading a part of a trace, as a stream that keeps the promises of a [`Reader`].

mod long_call_prepass;
mod select;
mod window;

use std::collections::HashSet;
use std::rc::Rc;

use aftertrace_core::trace::{Assembler, Batch, Catalog, Ending, Error, Nanos, Reader};
use anyhow::{Result, bail};
use long_call_prepass::LongCallPrepass;
use select::RecordFilter;
use window::TimeWindow;

use crate::failure::Failure;
use crate::input::pattern;
use crate::input::source::TraceSource;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Cuts")]
pub struct Cuts {
    /// Only this long before the last record, such as 500ms
    #[arg(long, value_name = "DURATION", value_parser = nanos, conflicts_with_all = ["since", "until"])]
    pub last: Option<Nanos>,
    /// Only from this time after the start of the trace, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = nanos)]
    pub since: Option<Nanos>,
    /// Only up to this time after the start of the trace
    #[arg(long, value_name = "TIME", value_parser = nanos)]
    pub until: Option<Nanos>,
    /// Only this thread: its number, system id or name; may be repeated
    #[arg(long = "thread", value_name = "THREAD")]
    pub threads: Vec<String>,
    /// Only what has this name, and what happens inside it; `*` matches any text; may be repeated
    #[arg(long, value_name = "NAME")]
    pub name: Vec<String>,
    /// Only calls and spans that took at least this long, or never ended
    #[arg(long, value_name = "DURATION", value_parser = nanos)]
    pub min_duration: Option<Nanos>,
}

fn nanos(text: &str) -> Result<Nanos, String> {
    let duration = aftertrace_core::units::parse_duration(text).map_err(|error| error.to_string())?;
    Ok(Nanos(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)))
}

impl Cuts {
    /// The part of `whole` that the cuts keep. `--name`, `--thread` and `--last` cost one extra pass over the trace.
    pub fn apply<'a>(&self, whole: TraceSource<'a>) -> Result<TraceSource<'a>> {
        if *self == Cuts::default() {
            return Ok(whole);
        }
        let (mut since, until) = (self.since.unwrap_or_default(), self.until.unwrap_or(Nanos(u64::MAX)));
        if since > until {
            bail!(Failure::Usage("--since is later than --until".into()));
        }
        let (mut sites, mut threads) = (HashSet::new(), HashSet::new());
        if self.last.is_some() || !self.name.is_empty() || !self.threads.is_empty() {
            let summary = whole.summarise()?;
            if summary.tally.records == 0 {
                // Leave an empty trace uncut, so that the report does not blame the cuts for its being empty.
                return Ok(whole);
            }
            since = self.last.map_or(since, |last| summary.tally.covered().1.since(last));
            for name in &self.name {
                sites.extend(pattern::sites(&summary.catalog, name)?);
            }
            for thread in &self.threads {
                threads.extend(pattern::threads(&summary.catalog, thread)?);
            }
        }
        let (open_whole, min_duration) = (whole.open.clone(), self.min_duration);
        let open = move || {
            let prepass =
                min_duration.map(|least| open_whole().map(|reader| LongCallPrepass::new(reader, least))).transpose()?;
            Ok(Box::new(Cut {
                whole: open_whole()?,
                input: Batch::new(),
                select: RecordFilter::new(sites.clone(), threads.clone(), prepass),
                window: TimeWindow::new(since, until),
                assembler: Assembler::new(),
                finished: false,
                shortened: None,
            }) as Box<dyn Reader + 'a>)
        };
        Ok(TraceSource { is_cut: true, until: self.until, open: Rc::new(open), ..whole })
    }
}

/// A reader of the records that the cuts keep. Its memory grows with what is open at one time, never with the length of
/// the trace.
struct Cut<'a> {
    whole: Box<dyn Reader + 'a>,
    input: Batch,
    select: RecordFilter<'a>,
    window: TimeWindow,
    assembler: Assembler,
    finished: bool,
    /// A copy of the catalog without its ending, if the ending lies after `--until`.
    shortened: Option<Catalog>,
}

impl Reader for Cut<'_> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while batch.is_empty() && !self.finished {
            let more = self.whole.read(&mut self.input)?;
            let mut emit = |record: aftertrace_core::trace::Record<'_>| self.assembler.push(batch, record);
            let until = self.window.until;
            for record in self.input.iter().take_while(|record| record.time <= until) {
                self.select.push(record, |record| self.window.push(record, &mut emit))?;
            }
            let passed = self.input.last_time() > Some(until);
            self.finished = passed || !more;
            let ending_time = self.whole.catalog().ending.time;
            if self.finished && (passed || self.window.reaches(self.select.now().max(ending_time.unwrap_or_default())))
            {
                self.window.restore(&mut emit);
            }
            if self.finished && (passed || ending_time > Some(until)) {
                let catalog = self.shortened.insert(self.whole.catalog().clone());
                catalog.ending = Ending::default();
                catalog.ending.time = Some(until);
            }
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        self.shortened.as_ref().unwrap_or_else(|| self.whole.catalog())
    }
}
