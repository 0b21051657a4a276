//! fastrace, with a root span for each batch. It has no file format, so its reporter only counts what it is handed.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use fastrace::local::LocalSpan;
use fastrace_tracing::FastraceCompatLayer;
use peers::job::{Found, Job, Work};
use peers::timing::{Timing, measure_within};
use peers::{contender, work};
use tracing_subscriber::layer::SubscriberExt;

const ROOT: &str = "batch";
const OUTPUT: &str = "reported";

/// Relaxed: `fastrace::flush` takes the lock under which the reporter runs.
static REPORTED: AtomicUsize = AtomicUsize::new(0);

struct Counter;

impl Reporter for Counter {
    fn report(&mut self, spans: Vec<SpanRecord>) {
        REPORTED.fetch_add(spans.iter().filter(|span| span.name != ROOT).count(), Ordering::Relaxed);
    }
}

#[fastrace::trace]
#[inline(never)]
fn call(id: u64) -> u64 {
    black_box(id)
}

/// Properties are text.
#[inline(never)]
fn call_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    let _span = LocalSpan::enter_with_local_parent("call")
        .with_properties(|| [("id", id.to_string()), ("size", size.to_string()), ("key", key.to_owned())]);
    black_box(id)
}

fn under_root(batch: &mut dyn FnMut()) {
    let root = fastrace::Span::root(ROOT, SpanContext::random());
    let _parent = root.set_local_parent();
    batch();
}

fn record(job: &Job) -> Result<Timing> {
    // With the default of a second, it would hold a whole trial's spans in memory.
    fastrace::set_reporter(Counter, Config::default().report_interval(std::time::Duration::from_millis(10)));
    let timing = match job.work {
        Work::Call => measure_within(job, under_root, call),
        Work::Arguments => measure_within(job, under_root, work::with_arguments(call_with_arguments)),
        Work::Span => {
            let layer = FastraceCompatLayer::new().with_location(false).with_threads(false);
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
            measure_within(job, under_root, work::span)
        }
    };
    fastrace::flush();
    std::fs::write(OUTPUT, REPORTED.load(Ordering::Relaxed).to_string())?;
    Ok(timing)
}

fn main() -> Result<()> {
    contender::serve(record, |_| Ok(Found { calls: std::fs::read_to_string(OUTPUT)?.parse()?, bytes: None }))
}
