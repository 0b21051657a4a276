//! `dump`: saves a running process's rings, from outside.

use std::io::Write;

use anyhow::{Context, Result};

use crate::failure::Failure;
use crate::input::recordings;
use crate::print::json::Object;
use crate::print::path_text;

pub fn report(pid: u32, json: bool, out: &mut dyn Write) -> Result<()> {
    let found = recordings::of_pid(pid)?;
    let ended = || Failure::NotFound(format!("process {pid} has ended; its recording is {}", path_text(&found)));
    let (file, folder) = (recordings::running_at(&found).ok_or_else(ended)?, recordings::places()?.dumps);
    let path = file.dump(&folder).with_context(|| format!("cannot save a dump in {}", path_text(&folder)))?;
    let report = Object::new().text("kind", "dump").raw("pid", pid).text("file", &path.to_string_lossy());
    Ok(if json { writeln!(out, "{report}") } else { writeln!(out, "{}", path_text(&path)) }?)
}
