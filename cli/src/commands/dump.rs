//! `dump`: saves a running process's rings, from outside.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::failure::Failure;
use crate::input::recordings;
use crate::print::{Printer, path_text};

#[derive(Serialize)]
#[serde(tag = "kind", rename = "dump")]
struct DumpJson<'a> {
    pid: u32,
    file: &'a str,
}

pub fn report(pid: u32, out: &mut Printer<'_>) -> Result<()> {
    let found = recordings::of_pid(pid)?;
    let ended = || Failure::NotFound(format!("process {pid} has ended; its recording is {}", path_text(&found)));
    let (file, folder) = (recordings::running_at(&found).ok_or_else(ended)?, recordings::places()?.dumps);
    let path = file.dump(&folder).with_context(|| format!("cannot save a dump in {}", path_text(&folder)))?;
    let report = DumpJson { pid, file: &path.to_string_lossy() };
    Ok(if out.wants_json { out.json(report) } else { writeln!(out, "{}", path_text(&path)) }?)
}
