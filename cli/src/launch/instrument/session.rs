//! One instrumented command: where it streams to, and what becomes of its recordings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use aftertrace_core::store::{Places, Stem, dumps_in};
use aftertrace_formats::{Destination, Format, Output};
use anyhow::{Context, Result, ensure};

use super::build;
use super::hook_set::HookKind;
use super::naming::{NamedRecording, name_recording};
use crate::print::path_text;

const NO_HOOKS: &str = "nothing was instrumented: enable the feature, as in `aftertrace = { version = \"0.1\", features \
                        = [\"hooks\"] }`, and let the command be one that builds with Cargo, such as `cargo run`";
const FOREIGN: &str = "functions go by their addresses in outputs of other formats; `aftertrace convert` makes one with \
                       names from a native recording";

pub struct Instrumented {
    root: PathBuf,
    /// The native streams, with `%p` for the pid.
    streams: Vec<PathBuf>,
    /// Whether the user chose the outputs.
    user_chose_outputs: bool,
    notes: BTreeSet<String>,
    has_hooks: Option<bool>,
}

impl Instrumented {
    /// Sets `command` up for instrumentation. The rings hold only milliseconds of hook records, so the program streams
    /// them, and waits whenever the stream falls behind.
    pub fn prepare(command: &mut Command, what: &[HookKind]) -> Result<Instrumented> {
        let (root, chosen_outputs) = (build::instrument(command, what)?, env::var_os("AFTERTRACE_OUT"));
        if env::var_os("AFTERTRACE_WHEN_FULL").is_none_or(|value| value.is_empty()) {
            command.env("AFTERTRACE_WHEN_FULL", "wait");
        }
        let (mut streams, mut notes) = (Vec::new(), BTreeSet::new());
        for output in chosen_outputs.iter().flat_map(|list| list.to_str()).flat_map(|list| list.split(',')) {
            match output.trim().parse() {
                Ok(Output { format: Format::Native, destination: Destination::Path(path) }) => streams.push(path),
                Ok(Output { format, .. }) if format != Format::Cacheray && what.contains(&HookKind::Calls) => {
                    notes.insert(FOREIGN.to_owned());
                }
                _ => {}
            }
        }
        if chosen_outputs.is_none() {
            let stream = own_stream()?;
            command.env("AFTERTRACE_OUT", &stream);
            streams.push(stream);
        }
        Ok(Instrumented { root, streams, user_chose_outputs: chosen_outputs.is_some(), notes, has_hooks: None })
    }

    /// Writes names into the recordings of the processes that have `ended`, each given with the dump of its ending.
    /// Returns notes for the user.
    pub fn finish<'a>(mut self, ended: impl Iterator<Item = (&'a Stem, Option<&'a Path>)>) -> Vec<String> {
        ended.for_each(|(stem, ending)| self.finish_process(stem, ending));
        self.notes.into_iter().chain((self.has_hooks == Some(false)).then(|| NO_HOOKS.to_owned())).collect()
    }

    /// Writes names into one process's dumps and streams. The stream that `run` asked for is a longer version of the
    /// `ending` dump, so it replaces that dump, unless it stops before the ending.
    fn finish_process(&mut self, stem: &Stem, ending: Option<&Path>) {
        let dumps = ending.and_then(Path::parent).map(dumps_in).unwrap_or_default();
        let earlier = dumps.into_iter().filter(|dump| dump.stem == *stem && Some(&*dump.path) != ending);
        earlier.for_each(|dump| drop(self.name(&dump.path)));
        let ending = ending.filter(|path| Format::of_path(path) == Ok(Format::Native));
        let cause = ending.and_then(|path| self.name(path)).map(|named| named.cause);
        for stream in self.streams.clone() {
            let with_pid = stream.to_str().map(|path| path.replace("%p", &stem.pid.to_string()).into());
            let stream = with_pid.unwrap_or(stream);
            let Some(named) = stream.is_file().then(|| self.name(&stream)).flatten() else { continue };
            let replaced = ending.filter(|_| !self.user_chose_outputs && cause == Some(named.cause));
            if replaced.is_none_or(|dump| fs::rename(&stream, dump).is_err()) {
                self.notes.insert(format!("the stream of {} is in {}", stem.program, path_text(&stream)));
            }
        }
    }

    fn name(&mut self, path: &Path) -> Option<NamedRecording> {
        let failed = |error| self.notes.insert(format!("cannot write names into {}: {error:#}", path_text(path)));
        let mut named = name_recording(path, &self.root).map_err(failed).ok()?;
        self.notes.extend(named.problems.drain(..));
        *self.has_hooks.get_or_insert_default() |= named.has_hooks;
        Some(named)
    }
}

/// A path for the stream in the dumps' folder, so that the stream can later be renamed to a dump.
fn own_stream() -> Result<PathBuf> {
    let folder = Places::from_environment().context("there is no folder for the recording")?.dumps;
    let has_comma = folder.as_os_str().as_encoded_bytes().contains(&b',');
    ensure!(
        !has_comma,
        "an output's path cannot have a comma; set AFTERTRACE_DIR to another than {}",
        path_text(&folder)
    );
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.recursive(true).create(&folder).with_context(|| format!("cannot create {}", path_text(&folder)))?;
    Ok(folder.join(format!("instrumented-{}-%p.aftertrace", std::process::id())))
}
