//! sparkles, streaming to a file. Its events cannot carry data.

use std::collections::HashMap;
use std::fs::File;
use std::hint::black_box;
use std::io::BufReader;

use anyhow::{Result, anyhow};
use peers::contender;
use peers::job::{self, Found, Job};
use peers::timing::{Timing, measure};
use sparkles_parser::TracingEvent;
use sparkles_parser::packet_decoder::{Packet, PacketDecoder};
use sparkles_parser::tracing_decoder::StreamFrameDecoder;

#[inline(never)]
fn call(id: u64) -> u64 {
    let _range = sparkles_macro::range_event_start!("call");
    black_box(id)
}

fn record(job: &Job) -> Result<Timing> {
    let _finalize = sparkles::init_default();
    Ok(measure(job, call))
}

/// Feeds its decoder in pieces. Its whole parser drops the end of a page over 1 MB, and would blame the recorder.
fn read_back(_: &Job) -> Result<Found> {
    let file = File::open(job::only_file("trace", "sprk")?)?;
    let mut found = Found { calls: 0, bytes: Some(file.metadata()?.len()) };
    let (mut packets, mut decoder) = (PacketDecoder::from_stream(BufReader::new(file)), StreamFrameDecoder::default());
    // By thread and range, whether it is one of the calls: sparkles records its own flushes too.
    let mut is_call = HashMap::new();
    while !packets.is_eof() {
        let Some(Packet::DataBytes(pages)) = packets.read_packet().map_err(|error| anyhow!("{error:?}"))? else {
            continue;
        };
        for (header, bytes) in pages {
            let is_call = is_call.entry(header.thread_ord_id).or_insert([false; 256]);
            for event in bytes.chunks(1 << 16).flat_map(|piece| decoder.decode_many(piece)) {
                match event {
                    TracingEvent::RangePart(name, _, range) => {
                        is_call[usize::from(range)] = header.id_store.tags[usize::from(name)].0 == "call";
                    }
                    TracingEvent::UnnamedRangeEnd(_, range) => found.calls += u64::from(is_call[usize::from(range)]),
                    TracingEvent::Instant(..) => {}
                }
            }
        }
    }
    Ok(found)
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
