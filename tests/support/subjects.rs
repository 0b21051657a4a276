//! Tests of whole processes. The test binary is also the program under test: with `SUBJECT` set, it runs that function
//! as its `main`.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use libtest_mimic::{Arguments, Trial};
use tempfile::TempDir;

use crate::traces::Trace;

/// A function with its path.
pub type Named = (&'static str, fn());

/// A list of [`Named`] functions of the calling module.
macro_rules! named {
    ($($(#[$only:meta])* $function:ident),* $(,)?) => {
        &[$($(#[$only])* (concat!(module_path!(), "::", stringify!($function)), $function as fn())),*]
    };
}
pub(crate) use named;

/// Runs the subject that the environment names, or else the tests. Those in `need_tools` are ignored by default.
pub fn main(subjects: &[&[Named]], tests: &[&[Named]], need_tools: &[&[Named]]) {
    if let Ok(wanted) = std::env::var("SUBJECT") {
        let subjects = subjects.concat();
        let mut found = subjects.iter().filter(|(path, _)| path.rsplit("::").next() == Some(&wanted));
        let (Some((_, subject)), None) = (found.next(), found.next()) else {
            panic!("not one subject is named {wanted}")
        };
        return subject();
    }
    let trial = |(path, test): Named| {
        Trial::test(path.split_once("::").map_or(path, |(_, name)| name), move || {
            test();
            Ok(())
        })
    };
    let ignored = need_tools
        .concat()
        .into_iter()
        .map(|test| trial(test).with_kind("needs an outside tool").with_ignored_flag(true));
    libtest_mimic::run(&Arguments::from_args(), tests.concat().into_iter().map(trial).chain(ignored).collect()).exit();
}

/// In a subject: tells the test that it has got this far.
pub fn say_ready() {
    println!("ready");
}

/// In a subject: waits to be killed.
pub fn stay() -> ! {
    loop {
        std::thread::park();
    }
}

/// A folder for one test's live files, dumps and outputs.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("a temporary folder"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A command that runs in the sandbox, with live files in its `live` and dumps in its `dumps`.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"AFTERTRACE")) {
            command.env_remove(name);
        }
        // On a busy machine any call may be slow, and would then outlast the rings.
        command.env("AFTERTRACE_KEEP", "off");
        command.env("AFTERTRACE_LIVE_DIR", self.path("live")).env("AFTERTRACE_DIR", self.path("dumps"));
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// The command that runs a subject, with these variables.
    pub fn subject(&self, name: &str, variables: &[(&str, &str)]) -> Command {
        let mut command = self.command(std::env::current_exe().expect("the test binary has a path"));
        command.env("SUBJECT", name).envs(variables.iter().copied());
        command
    }

    /// Runs a subject to its end.
    pub fn run(&self, name: &str, variables: &[(&str, &str)]) -> Output {
        self.subject(name, variables).output().expect("the subject starts")
    }

    /// Runs a subject that must succeed, and gives its stderr.
    pub fn run_well(&self, name: &str, variables: &[(&str, &str)]) -> String {
        let output = self.run(name, variables);
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        assert!(output.status.success(), "{name} ended with {}: {stderr}", output.status);
        stderr
    }

    /// Starts a subject, and waits until it says that it is ready.
    pub fn start(&self, name: &str, variables: &[(&str, &str)]) -> Running {
        let mut child =
            Running(self.subject(name, variables).stdout(Stdio::piped()).spawn().expect("the subject starts"));
        let mut line = String::new();
        BufReader::new(child.0.stdout.as_mut().expect("it is piped")).read_line(&mut line).expect("its output is text");
        assert_eq!(line, "ready\n", "{name} ended early");
        child
    }

    /// The files in one of the sandbox's folders, by name.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut files: Vec<_> = entries.map(|entry| entry.expect("the folder can be listed").path()).collect();
        files.sort();
        files
    }

    /// The trace in the only file of one of the sandbox's folders.
    pub fn only_trace(&self, folder: &str) -> Trace {
        let [file] = &self.files(folder)[..] else { panic!("{folder} has {:?}", self.files(folder)) };
        read(file)
    }

    /// The trace at a path in the sandbox.
    pub fn trace(&self, name: &str) -> Trace {
        read(&self.path(name))
    }
}

/// The trace at `path`, in any format.
pub fn read(path: &Path) -> Trace {
    let trace = aftertrace::formats::open(path).and_then(|mut reader| Trace::read(&mut *reader));
    trace.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A child that is killed when this is dropped, so that no failing test leaves it behind.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _may_have_ended = self.0.kill();
        self.0.wait().expect("the child can be waited for");
    }
}
