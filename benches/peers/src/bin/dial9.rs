//! dial9, without its Tokio hooks: in memory until a dump is asked for, or streaming to files.
//!
//! A call is a `dial9_span!`. In the variant `event` it is one custom event, written by hand as the call ends: the
//! cheapest way that dial9 has to keep a call's times and arguments, though it shows no call that is still open.

use std::hint::black_box;
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use dial9::core::clock_monotonic_ns;
use dial9::core::pipeline::{ProcessError, SegmentData, SegmentProcessor};
use dial9::format::{Decoder, TraceEvent};
use dial9::{Dial9Handle, DiskBuffer, MemoryBuffer};
use dial9_utils::dial9_span;
use dial9_utils::span::Span;
use dial9_utils::tracing_layer::Dial9TracingLayer;
use peers::contender;
use peers::job::{self, Found, Job, Mode, Work};
use peers::timing::{Timing, measure_within};
use peers::work::{self, with_arguments};
use tracing_subscriber::layer::SubscriberExt;

/// Longer than any trial.
const LONG: Duration = Duration::from_secs(60);

#[derive(TraceEvent)]
struct Called {
    #[traceevent(timestamp)]
    timestamp_ns: u64,
    duration_ns: u64,
}

#[derive(TraceEvent)]
struct CalledWithArguments<'a> {
    #[traceevent(timestamp)]
    timestamp_ns: u64,
    duration_ns: u64,
    id: u64,
    size: u64,
    key: &'a str,
}

#[inline(never)]
fn event(handle: &Dial9Handle, id: u64) -> u64 {
    let (start, result, end) = (clock_monotonic_ns(), black_box(id), clock_monotonic_ns());
    handle.record_event(Called { timestamp_ns: end, duration_ns: end - start });
    result
}

#[inline(never)]
fn event_with_arguments(handle: &Dial9Handle, id: u64, size: u64, key: &str) -> u64 {
    let (start, result, end) = (clock_monotonic_ns(), black_box(id), clock_monotonic_ns());
    handle.record_event(CalledWithArguments { timestamp_ns: end, duration_ns: end - start, id, size, key });
    result
}

#[inline(never)]
fn span(id: u64) -> u64 {
    let span = dial9_span!("call");
    let _entered = span.enter();
    black_box(id)
}

#[inline(never)]
fn span_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    let span = dial9_span!("call", id: u64 = id, size: u64 = size, key: String = key.to_owned());
    let _entered = span.enter();
    black_box(id)
}

/// Writes the segments of a dump to files.
struct Save;

impl SegmentProcessor for Save {
    fn name(&self) -> &'static str {
        "save"
    }

    fn process(
        &mut self,
        data: SegmentData,
    ) -> Pin<Box<dyn Future<Output = Result<SegmentData, ProcessError>> + Send>> {
        let written = std::fs::write(format!("{}.bin", data.segment().index()), data.payload().chunks().concat());
        Box::pin(std::future::ready(match written {
            Ok(()) => Ok(data),
            Err(error) => Err(ProcessError::io(data, error)),
        }))
    }
}

fn record(job: &Job) -> Result<Timing> {
    let recorder = match job.mode {
        Mode::Ring => {
            dial9::recorder(MemoryBuffer::new(job::RING_BYTES as u64)?).pipe(Save).with_dump_trigger(|_| {}).build()
        }
        Mode::Stream => dial9::recorder(DiskBuffer::builder().base_path(".").max_total_size(4 << 30).build()?).build(),
    };
    let handle = recorder.handle();
    // As its Tokio integration does on each worker.
    let on_thread = |batch: &mut dyn FnMut()| {
        dial9::core::set_tl_handle(handle.clone());
        batch();
    };
    let timing = match (job.work, job.variant == "event") {
        (Work::Call, true) => measure_within(job, on_thread, |id| event(handle, id)),
        (Work::Call, false) => measure_within(job, on_thread, span),
        (Work::Arguments, true) => {
            measure_within(job, on_thread, with_arguments(|id, size, key| event_with_arguments(handle, id, size, key)))
        }
        (Work::Arguments, false) => measure_within(job, on_thread, with_arguments(span_with_arguments)),
        (Work::Span, _) => {
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Dial9TracingLayer::new()))?;
            measure_within(job, on_thread, work::span)
        }
    };
    if let Some(trigger) = handle.dump_trigger() {
        // The dump looks forward too, to take in the segment that the shutdown seals.
        drop(trigger.dump_time_range(LONG, LONG));
    }
    recorder.graceful_shutdown(LONG);
    Ok(timing)
}

fn read_back(_: &Job) -> Result<Found> {
    let (mut calls, mut bytes) = (0, 0);
    for path in job::files(".", "bin")? {
        let segment = std::fs::read(path)?;
        bytes += segment.len() as u64;
        Decoder::new(&segment)
            .context("a segment has no header")?
            .for_each_event(|event| {
                calls += u64::from(event.name.starts_with("Called") || event.name.starts_with("SpanExit"));
            })
            .map_err(|error| anyhow!("{error:?}"))?;
    }
    Ok(Found { calls, bytes: Some(bytes) })
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
