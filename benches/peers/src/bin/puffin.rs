//! puffin, with a frame for each batch. Its view of the last 1,000 frames and the 256 slowest is the ring.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufReader, BufWriter, Write};

use anyhow::{Result, anyhow};
use peers::job::{Found, Job, Work};
use peers::timing::{Timing, measure_within};
use peers::{contender, work};
use puffin::{FrameView, GlobalFrameView, GlobalProfiler, Reader};

const OUTPUT: &str = "calls.puffin";

#[inline(never)]
fn call(id: u64) -> u64 {
    puffin::profile_function!();
    black_box(id)
}

/// A scope carries one string.
#[inline(never)]
fn call_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    puffin::profile_function!(format!("{id} {size} {key}"));
    black_box(id)
}

fn in_frame(batch: &mut dyn FnMut()) {
    {
        // An outermost scope takes a global lock as it ends, so the calls go inside another.
        puffin::profile_scope!("batch");
        batch();
    }
    GlobalProfiler::lock().new_frame();
}

fn record(job: &Job) -> Result<Timing> {
    let view = GlobalFrameView::default();
    // As with its default features. The feature for files would otherwise compress each frame on the calling thread.
    view.lock().set_pack_frames(false);
    puffin::set_scopes_on(true);
    let timing = match job.work {
        Work::Arguments => measure_within(job, in_frame, work::with_arguments(call_with_arguments)),
        _ => measure_within(job, in_frame, call),
    };
    let mut file = BufWriter::new(File::create(OUTPUT)?);
    view.lock().write(&mut file)?;
    file.flush()?;
    Ok(timing)
}

fn read_back(_: &Job) -> Result<Found> {
    let (view, mut calls, mut bytes) = (FrameView::read(&mut BufReader::new(File::open(OUTPUT)?))?, 0, 0);
    let unreadable = |error| anyhow!("{error:?}");
    for frame in view.all_uniq() {
        bytes += frame.meta().num_bytes as u64;
        for thread in frame.unpacked()?.thread_streams.values() {
            for batch in Reader::from_start(&thread.stream).read_top_scopes().map_err(unreadable)? {
                let inside = Reader::with_offset(&thread.stream, batch.child_begin_position);
                calls += inside.and_then(Reader::read_top_scopes).map_err(unreadable)?.len() as u64;
            }
        }
    }
    Ok(Found { calls, bytes: Some(bytes) })
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
