//! Running the binary in a folder of its own.

use std::path::PathBuf;
use std::process::Command;

use aftertrace::formats::{Destination, Format, Output};
use serde_json::Value;
use tempfile::TempDir;
use unicode_width::UnicodeWidthStr;

use crate::traces::Trace;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    /// One that holds `trace` as `t.aftertrace`.
    pub fn with(trace: &Trace) -> Folder {
        let folder = Folder::new();
        folder.save("t.aftertrace", trace);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, trace: &Trace) {
        let path = self.path(name);
        let output = Output { format: Format::of_path(&path).unwrap(), destination: Destination::Path(path) };
        trace.write(&mut *output.create().unwrap());
    }

    /// The binary with these arguments, which are split at spaces, for 80 columns and in UTC.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_aftertrace"));
        command.args(arguments.split(' ')).current_dir(self.0.path()).envs([("COLUMNS", "80"), ("TZ", "UTC0")]);
        command
    }

    pub fn text(&self, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A report that must fit the 80 columns.
    pub fn fitted(&self, arguments: &str) -> String {
        let text = self.text(arguments);
        assert!(text.lines().all(|line| line.width() <= 80), "too wide:\n{text}");
        text
    }

    /// A report's words, whatever its line breaks.
    pub fn words(&self, arguments: &str) -> String {
        self.text(arguments).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn json_lines(&self, arguments: &str) -> Vec<Value> {
        self.text(&format!("{arguments} --json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn json(&self, arguments: &str) -> Value {
        let [report] = self.json_lines(arguments).try_into().expect("one line");
        report
    }

    /// The exit status and the message.
    pub fn failure(&self, arguments: &str) -> (i32, String) {
        let output = self.command(arguments).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}

/// One key of each object in a list.
pub fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}
