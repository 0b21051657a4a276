//! Wakes, tasks and locks: they behave as without the recorder, and record who waited for whom.

mod futures;
mod locks;
#[path = "../support/recording.rs"]
mod recording;
#[cfg(feature = "tower")]
mod requests;
#[path = "../support/traces.rs"]
mod traces;

use recording::start;

/// The records so far whose descriptions have `text`.
fn records_with(text: &str) -> Vec<String> {
    recording::all_lines().into_iter().filter(|line| line.contains(text)).collect()
}
