//! `list`: which recordings exist.

use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use aftertrace_core::store::DumpKind;
use aftertrace_core::trace::Nanos;
use anyhow::Result;

use crate::input::recordings::{Recording, Recordings, State};
use crate::print::json::Object;
use crate::print::{Bytes, Lasting, Screen, Style, path_text};

pub fn report(json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let Recordings { places, all } = Recordings::find(|_| true)?;
    if json {
        let report = Object::new().text("kind", "list").text("folder", &places.dumps.to_string_lossy());
        return Ok(writeln!(out, "{}", report.list("recordings", all.iter().map(object)))?);
    }
    if all.is_empty() {
        let text = format!("No process is recording, and there is no dump in {}.", path_text(&places.dumps));
        return Ok(screen.paragraph(out, 0, &text)?);
    }
    let row = |[state, pid, age, size, file]: [&str; 5]| format!("{state:<9} {pid:>7} {age:>7} {size:>8}  {file}");
    writeln!(out, "Dumps are in {}\n", path_text(&places.dumps))?;
    writeln!(out, "{}", screen.paint(Style::Faint, row(["state", "pid", "age", "size", "file"])))?;
    for Recording { path, stem, state, time } in &all {
        let age =
            Nanos(SystemTime::now().duration_since(*time).unwrap_or_default().as_secs().saturating_mul(1_000_000_000));
        let age = if age.0 == 0 { "now".to_owned() } else { Lasting(age).to_string() };
        let (word, size) = match *state {
            State::Running => ("running", String::new()),
            State::Dead => ("killed", String::new()),
            State::Dumped { kind, bytes } => (kind.name(), Bytes(bytes).to_string()),
        };
        let file = path_text(path.strip_prefix(&places.dumps).unwrap_or(path));
        writeln!(out, "{}", row([word, &stem.pid.to_string(), &age, &size, &file]))?;
    }
    Ok(())
}

fn object(Recording { path, stem, state, time }: &Recording) -> Object {
    let (word, dump) = match *state {
        State::Running => ("running", None),
        State::Dead => ("killed", None),
        State::Dumped { kind: kind @ DumpKind::Killed, bytes } => ("killed", Some((kind, bytes))),
        State::Dumped { kind, bytes } => ("dumped", Some((kind, bytes))),
    };
    Object::new()
        .text("state", word)
        .maybe_text("reason", dump.map(|(kind, _)| kind.name()))
        .text("program", &stem.program)
        .raw("pid", stem.pid)
        .text("file", &path.to_string_lossy())
        .nullable("bytes", dump.map(|(_, bytes)| bytes))
        .raw("time_unix_ns", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos())
}
