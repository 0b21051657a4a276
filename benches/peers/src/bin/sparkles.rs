//! sparkles, streaming to a file. Its events cannot carry data.

use std::fs::File;
use std::hint::black_box;
use std::io::BufReader;

use anyhow::{Result, anyhow};
use peers::job::{self, Found, Job};
use peers::timing::{Timing, measure};
use sparkles_parser::SparklesParser;
use sparkles_parser::packet_decoder::PacketDecoder;
use sparkles_parser::parsed::ParsedEvent;

#[inline(never)]
fn call(id: u64) -> u64 {
    let _range = sparkles_macro::range_event_start!("call");
    black_box(id)
}

fn record(job: &Job) -> Result<Timing> {
    let _finalize = sparkles::init_default();
    Ok(measure(job, call))
}

fn read_back(_: &Job) -> Result<Found> {
    let file = File::open(job::only_file("trace", "sprk")?)?;
    let mut found = Found { calls: 0, bytes: Some(file.metadata()?.len()) };
    SparklesParser::new()
        .parse_to_end(PacketDecoder::from_stream(BufReader::new(file)), |event, _| {
            found.calls += u64::from(matches!(event, ParsedEvent::Range { name, .. } if &**name == "call"));
        })
        .map_err(|error| anyhow!("{error:?}"))?;
    Ok(found)
}

fn main() -> Result<()> {
    job::serve(record, read_back)
}
