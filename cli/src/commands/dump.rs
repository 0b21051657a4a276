//! `dump`: saves a running process's rings, from outside.

use anyhow::{Context, Result};
use serde::Serialize;

use crate::failure::Failure;
use crate::input::{processes, recordings};
use crate::print::{Printer, path_text};

#[derive(Serialize)]
#[serde(tag = "kind", rename = "dump")]
struct DumpJson<'a> {
    pid: u32,
    file: &'a str,
}

/// Saves each recording of the process; a plugin has one of its own.
pub fn report(pid: u32, out: &mut Printer<'_>) -> Result<()> {
    for found in processes::recordings_of(pid)? {
        let ended = || Failure::NotFound(format!("process {pid} has ended; its recording is {}", path_text(&found)));
        let (file, folder) = (recordings::running_at(&found).ok_or_else(ended)?, recordings::places()?.dumps);
        let saved = file.dump(&folder, &recordings::say);
        let path = saved.with_context(|| format!("cannot save a dump in {}", path_text(&folder)))?;
        let report = DumpJson { pid, file: &path.to_string_lossy() };
        if out.wants_json { out.json(report) } else { writeln!(out, "{}", path_text(&path)) }?;
    }
    Ok(())
}
