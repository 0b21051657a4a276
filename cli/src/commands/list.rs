//! `list`: which recordings exist.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Nanos;
use anyhow::Result;
use serde::Serialize;

use crate::input::recordings::{RecordingState, Recordings, StoredRecording};
use crate::print::{Bytes, DurationText, Printer, TextStyle, path_text};

pub fn report(out: &mut Printer<'_>) -> Result<()> {
    let Recordings { places, all } = Recordings::find(|_| true)?;
    if out.wants_json {
        let recordings = all.iter().map(recording_json).collect();
        return Ok(out.json(ListJson { folder: &places.dumps.to_string_lossy(), recordings })?);
    }
    if all.is_empty() {
        let text = format!("No process is recording, and there is no dump in {}.", path_text(&places.dumps));
        return Ok(out.paragraph(0, &text)?);
    }
    let row = |[state, pid, age, size, file]: [&str; 5]| format!("{state:<9} {pid:>7} {age:>7} {size:>8}  {file}");
    writeln!(out, "Dumps are in {}\n", path_text(&places.dumps))?;
    writeln!(out, "{}", out.screen.paint(TextStyle::Faint, row(["state", "pid", "age", "size", "file"])))?;
    for StoredRecording { path, stem, state, time } in &all {
        let age =
            Nanos(SystemTime::now().duration_since(*time).unwrap_or_default().as_secs().saturating_mul(1_000_000_000));
        let age = if age.0 == 0 { "now".to_owned() } else { DurationText(age).to_string() };
        let (word, size) = match *state {
            RecordingState::Running => ("running", String::new()),
            RecordingState::Dead => ("killed", String::new()),
            RecordingState::Dumped { kind, bytes } => (kind.name(), Bytes(bytes).to_string()),
        };
        let file = path_text(path.strip_prefix(&places.dumps).unwrap_or(path));
        writeln!(out, "{}", row([word, &stem.pid.to_string(), &age, &size, &file]))?;
    }
    Ok(())
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "list")]
struct ListJson<'a> {
    folder: &'a str,
    recordings: Vec<RecordingJson<'a>>,
}

#[derive(Serialize)]
struct RecordingJson<'a> {
    state: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    program: &'a str,
    pid: u32,
    file: Cow<'a, str>,
    bytes: Option<u64>,
    time_unix_ns: u128,
}

fn recording_json(StoredRecording { path, stem, state, time }: &StoredRecording) -> RecordingJson<'_> {
    let (state, dump) = match *state {
        RecordingState::Running => ("running", None),
        RecordingState::Dead => ("killed", None),
        RecordingState::Dumped { kind: kind @ DumpKind::Killed, bytes } => ("killed", Some((kind, bytes))),
        RecordingState::Dumped { kind, bytes } => ("dumped", Some((kind, bytes))),
    };
    let (reason, bytes) = dump.map(|(kind, bytes)| (kind.name(), bytes)).unzip();
    let (file, time_unix_ns) = (path.to_string_lossy(), time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos());
    RecordingJson { state, reason, program: &stem.program, pid: stem.pid, file, bytes, time_unix_ns }
}
