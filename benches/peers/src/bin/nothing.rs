//! The floor: the call with no tracer, and the span in a `Registry` whose only layer does nothing.

use std::hint::black_box;

use anyhow::Result;
use peers::job::{Found, Job, Work};
use peers::timing::{Timing, measure};
use peers::{contender, work};
use tracing_subscriber::layer::{Identity, SubscriberExt};

#[inline(never)]
fn call(id: u64) -> u64 {
    black_box(id)
}

fn record(job: &Job) -> Result<Timing> {
    if job.work != Work::Span {
        return Ok(measure(job, call));
    }
    // With no layer at all, a `Registry` never frees a span.
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Identity::new()))?;
    Ok(measure(job, work::span))
}

fn main() -> Result<()> {
    contender::serve(record, |_| Ok(Found::default()))
}
