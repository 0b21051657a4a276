//! The recorder under the standard test harness. The tests in `suite` are the subjects, which the others run.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

mod suite {
    /// Starts recording, unless a plain `--ignored` has reached the subject.
    fn start() -> bool {
        std::env::var_os("IS_SUBJECT").inspect(|_| aftertrace::init()).is_some()
    }

    #[aftertrace::traced(args(items))]
    fn checkout(items: u32) {
        assert!(items > 0, "the cart is empty");
    }

    #[test]
    #[ignore = "a subject of other tests"]
    fn a_fails() {
        checkout(u32::from(!start()));
    }

    #[test]
    #[ignore = "a subject of other tests"]
    fn b_has_other_settings() {
        (0..2).filter(|_| start()).for_each(|_| aftertrace::Builder::new().filter("debug").init());
    }

    #[test]
    #[ignore = "a subject of other tests"]
    #[should_panic(expected = "as expected")]
    fn c_should_panic() {
        start();
        start();
        panic!("as expected");
    }
}

fn command(folder: &TempDir, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).env("IS_SUBJECT", "1");
    command.env("AFTERTRACE_DIR", folder.path().join("dumps")).env("AFTERTRACE_LIVE_DIR", folder.path().join("live"));
    command
}

/// Runs some of the suite, and gives all that it printed.
fn run_suite(folder: &TempDir, selection: &str) -> String {
    let arguments = format!("--ignored --test-threads 1 {selection}");
    let output = command(folder, std::env::current_exe().unwrap(), &arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// The report, and the remarks on stderr.
fn why(folder: &TempDir) -> (Value, String) {
    let output = command(folder, env!("CARGO_BIN_EXE_aftertrace"), "why --json").output().unwrap();
    (serde_json::from_slice(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn only_an_init_with_other_settings_warns_and_only_once() {
    let warnings = |selection| run_suite(&TempDir::new().unwrap(), selection).matches("already started").count();
    assert_eq!((warnings("suite::a suite::c"), warnings("suite::")), (0, 1));
}

#[test]
fn a_failed_run_lists_its_panics_and_blames_none() {
    let folder = TempDir::new().unwrap();
    run_suite(&folder, "suite::");
    let (report, _) = why(&folder);
    assert_eq!((&report["ending"]["cause"], &report["ending"]["status"]), (&json!("exit"), &json!(101)));
    let [failed, passed] = &report["panics"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([failed, passed].map(|panic| &panic["fields"]["test"]), ["suite::a_fails", "suite::c_should_panic"]);
    assert_eq!(failed["calls"][0]["fields"], json!({"items": 0}));
    let text = command(&folder, env!("CARGO_BIN_EXE_aftertrace"), "why").output().unwrap().stdout;
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains("checkout(items=0)") && !text.contains("The program panicked"), "{text}");
}

#[test]
fn a_test_that_runs_alone_ends_in_its_panic_unless_it_passes() {
    let folder = TempDir::new().unwrap();
    run_suite(&folder, "--exact suite::a_fails");
    let ending = why(&folder).0["ending"].take();
    assert_eq!((&ending["message"], &ending["caught"]), (&json!("the cart is empty"), &json!(false)));

    run_suite(&folder, "--exact suite::c_should_panic");
    let (report, remarks) = why(&folder);
    assert_eq!(report["ending"]["caught"], true);
    assert!(report["ending"]["hint"].as_str().unwrap().contains("went on"), "{report}");
    assert!(remarks.trim_end().ends_with("-panic.aftertrace"), "{remarks}");
}
