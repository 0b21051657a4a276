//! backbeat's global recorder, with a span for each call.

use std::hint::black_box;

use anyhow::{Result, anyhow};
use backbeat::record::RecordView;
use backbeat::wire::DumpReader;
use backbeat::{Event, Phase, global, registry};
use peers::job::{self, Found, Job, Work};
use peers::timing::{Timing, measure};
use peers::{contender, work};
use zerocopy::{Immutable, IntoBytes};

const OUTPUT: &str = "calls.bb";

#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers", span = enter)]
#[repr(C)]
struct Enter {
    #[event(span_id)]
    span: u64,
}

/// Events have a fixed size, so the string is an array.
#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers", span = enter)]
#[repr(C)]
struct EnterWithArguments {
    #[event(span_id)]
    span: u64,
    id: u64,
    size: u64,
    key: [u8; work::KEY.len()],
}

#[derive(Event, IntoBytes, Immutable)]
#[event(namespace = "peers", span = exit)]
#[repr(C)]
struct Exit {
    #[event(span_id)]
    span: u64,
}

#[inline(never)]
fn call(id: u64) -> u64 {
    let _span = global::recorder().enter(|span| Enter { span }, |span| Exit { span });
    black_box(id)
}

#[inline(never)]
fn call_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    let key = key.as_bytes().try_into().unwrap_or_default();
    let _span = global::recorder().enter(|span| EnterWithArguments { span, id, size, key }, |span| Exit { span });
    black_box(id)
}

fn record(job: &Job) -> Result<Timing> {
    // Two shards of its default size.
    global::init(global::Config::builder().shards(2).bytes_per_shard(job::RING_BYTES / 2).enable(true).build());
    let timing = match job.work {
        Work::Arguments => measure(job, work::with_arguments(call_with_arguments)),
        _ => measure(job, call),
    };
    std::fs::write(OUTPUT, global::recorder().dump(registry::schemas(), [], registry::views(), ""))?;
    Ok(timing)
}

fn read_back(_: &Job) -> Result<Found> {
    let unreadable = |error| anyhow!("{error:?}");
    let dump = DumpReader::new(std::fs::read(OUTPUT)?).map_err(unreadable)?;
    let (schemas, mut calls, mut bytes) = (dump.schemas().map_err(unreadable)?, 0, 0);
    for shard in dump.shards().map_err(unreadable)? {
        bytes += shard.head.min(shard.capacity);
        backbeat::ring::walk(&shard.region, shard.head as usize, shard.capacity as usize, |payload| {
            let schema = RecordView::parse(&payload).and_then(|record| {
                let length = record.fields.len();
                schemas.iter().find(|schema| schema.id == record.event_id && usize::from(schema.record_size) == length)
            });
            calls += u64::from(schema.is_some_and(|schema| schema.phase == Phase::Exit));
            schema.is_some()
        });
    }
    Ok(Found { calls, bytes: Some(bytes) })
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
