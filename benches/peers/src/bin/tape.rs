//! tracing-tape-recorder's layer, which writes a file from the threads that record.

use anyhow::Result;
use peers::job::{self, Found, Job};
use peers::timing::{Timing, measure_within};
use peers::{contender, work};
use tracing::{Dispatch, dispatcher};
use tracing_subscriber::layer::SubscriberExt;
use tracing_tape_parser::Tape;
use tracing_tape_recorder::TapeRecorder;

fn record(job: &Job) -> Result<Timing> {
    // Scoped, as its docs have it: the end of the tape is written when the layer is dropped.
    let dispatch = Dispatch::new(tracing_subscriber::registry().with(TapeRecorder::default()));
    Ok(measure_within(job, |batch| dispatcher::with_default(&dispatch, batch), work::span))
}

fn read_back(_: &Job) -> Result<Found> {
    let tape = std::fs::read(job::only_file(".", "tape")?)?;
    Ok(Found { calls: Tape::parse(&tape).spans().node_count() as u64, bytes: Some(tape.len() as u64) })
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
