//! tracing-chrome's layer, which queues records without bound for a thread that writes JSON.

use anyhow::Result;
use peers::job::{Found, Job};
use peers::timing::{Timing, measure};
use peers::{contender, work};
use serde::Deserialize;
use tracing_chrome::ChromeLayerBuilder;
use tracing_subscriber::layer::SubscriberExt;

const OUTPUT: &str = "calls.json";

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "ph")]
    phase: char,
}

fn record(job: &Job) -> Result<Timing> {
    // By default it would leave out the fields, and repeat the file and line in each record.
    let (layer, _flush) = ChromeLayerBuilder::new().file(OUTPUT).include_args(true).include_locations(false).build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;
    Ok(measure(job, work::span))
}

fn read_back(_: &Job) -> Result<Found> {
    let json = std::fs::read(OUTPUT)?;
    let events: Vec<Event> = serde_json::from_slice(&json)?;
    let calls = events.iter().filter(|event| event.phase == 'E').count();
    Ok(Found { calls: calls as u64, bytes: Some(json.len() as u64) })
}

fn main() -> Result<()> {
    contender::serve(record, read_back)
}
