//! aftertrace, with its defaults. The variants are `wait` and `layer`.

use std::hint::black_box;
use std::path::Path;

use aftertrace::{Builder, WhenFull, traced};
use anyhow::Result;
use peers::job::{self, Found, Job, Mode, Work};
use peers::timing::{Timing, measure};
use peers::{contender, work};
use tracing::subscriber::set_global_default;
use tracing_subscriber::layer::SubscriberExt;

const OUTPUT: &str = "calls.aftertrace";

#[traced]
#[inline(never)]
fn call(id: u64) -> u64 {
    black_box(id)
}

#[traced(args)]
#[inline(never)]
fn call_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    black_box(id)
}

fn record(job: &Job) -> Result<Timing> {
    let builder = Builder::new().memory(job::RING_BYTES as u64).live_dir("live");
    match job.mode {
        Mode::Ring => builder,
        Mode::Stream if job.variant == "wait" => builder.output(OUTPUT).when_full(WhenFull::Wait),
        Mode::Stream => builder.output(OUTPUT),
    }
    .try_init()?;
    let timing = match job.work {
        Work::Call => measure(job, call),
        Work::Arguments => measure(job, work::with_arguments(call_with_arguments)),
        Work::Span => {
            if job.variant == "layer" {
                set_global_default(tracing_subscriber::registry().with(aftertrace::layer()))?;
            } else {
                set_global_default(aftertrace::subscriber())?;
            }
            measure(job, work::span)
        }
    };
    match job.mode {
        // The live file is what a kill would leave. A clean exit removes it.
        Mode::Ring => _ = std::fs::copy(job::only_file("live", "live")?, OUTPUT)?,
        Mode::Stream => aftertrace::flush()?,
    }
    Ok(timing)
}

fn main() -> Result<()> {
    contender::serve(record, |_| -> Result<Found> { work::count_ends(Path::new(OUTPUT)) })
}
