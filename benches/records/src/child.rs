//! Running a measurement in a process of its own, since a process has one recording and one global subscriber.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use aftertrace::trace::{Batch, Kind, Start};

pub const FLAG: &str = "--child";

/// A child's figures, by the name of the work.
pub type Figures = BTreeMap<String, Vec<f64>>;

/// Runs this program for one measurement, under `wrapper` if that is not empty, and gives what it printed.
pub fn run(wrapper: &[String], measurement: &str, subject: &str) -> Vec<u8> {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("a temporary folder");
    let program = std::env::current_exe().expect("the benchmark has a path").display().to_string();
    let mut words = wrapper.iter().map(String::as_str).chain([&program, FLAG, measurement, subject]);
    let mut command = Command::new(words.next().expect("there is a program"));
    command.args(words).env("AFTERTRACE_LIVE_DIR", folder.path()).env("AFTERTRACE_DIR", folder.path().join("dumps"));
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{measurement} of {subject} ended with {}: {said}", output.status);
    output.stdout
}

pub fn ask(measurement: &str, subject: &str) -> Figures {
    serde_json::from_slice(&run(&[], measurement, subject)).expect("the child prints its figures")
}

pub fn answer(figures: Figures) {
    println!("{}", serde_json::to_string(&figures).expect("the figures are numbers"));
}

/// The live file of this child.
pub fn live_file() -> PathBuf {
    let folder = std::env::var_os("AFTERTRACE_LIVE_DIR").expect("the parent has named a folder");
    let mut paths = std::fs::read_dir(folder).expect("the folder exists").flatten().map(|entry| entry.path());
    paths.find(|path| path.is_file()).expect("there is a live file")
}

/// How many records a trace has, and how many it says were lost. Changes of processor are not counted.
pub fn count_records(path: &Path) -> (u64, u64) {
    let (mut reader, mut batch) = (aftertrace::formats::open(path).expect("the trace opens"), Batch::new());
    let (mut kept, mut lost) = (0, 0);
    while reader.read(&mut batch).expect("the trace reads") {
        for record in batch.iter() {
            match record.kind {
                Kind::Lost { count, .. } => lost += count,
                Kind::Cpu { .. } => {}
                // The reader supplies these, for calls that were slow enough for the long history.
                Kind::Enter { start: Start::Kept, .. } | Kind::Begin { start: Start::Kept, .. } => {}
                _ => kept += 1,
            }
        }
    }
    (kept, lost)
}

/// Panics unless the rings have taken `expected` records, so that no figure is of work that was skipped.
pub fn check_records(expected: u64) {
    let (kept, overwritten) = count_records(&live_file());
    // The reader supplies the openings of a span that the wrap cut in two.
    let supplied = (kept + overwritten).checked_sub(expected);
    assert!(matches!(supplied, Some(0..=2)), "{kept} records were kept and {overwritten} lost, of {expected}");
}
