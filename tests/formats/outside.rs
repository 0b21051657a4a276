//! Running other projects' readers, and finding their sample files.

use std::path::PathBuf;
use std::process::Command;

/// Runs a tool that must succeed, and returns what it printed on stdout and on stderr.
pub fn run(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{stderr}");
    (stdout, stderr)
}

/// One format's folder of real files, under `AFTERTRACE_SAMPLES`.
pub fn samples(format: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("AFTERTRACE_SAMPLES").expect("AFTERTRACE_SAMPLES names the samples")).join(format)
}
