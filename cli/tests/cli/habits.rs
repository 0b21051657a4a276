//! What every command does alike.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::fixtures::{call, crash, function, hostile, rehash};
use crate::run::Folder;
use crate::traces::Trace;

const REPORTS: [&str; 6] = ["why", "show", "log", "stats", "slow", "flame"];

#[test]
fn text_from_a_trace_never_steers_the_terminal_or_breaks_json() {
    let folder = Folder::with(&hostile());
    for report in REPORTS.into_iter().chain(["stats --tree --by-thread", "flame --by-thread"]) {
        let arguments = format!("{report} t.aftertrace");
        let text = folder.text(&arguments);
        assert!(!text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{report}: {text:?}");
        let first = &folder.json_lines(&arguments)[0];
        assert_eq!(first.get("trace").unwrap_or(first)["program"], *hostile().catalog.process.program);
    }
}

#[test]
fn an_empty_trace_says_why() {
    let mut trace = Trace::new();
    assert!(Folder::with(&trace).words("show t.aftertrace").contains("nothing was traced"));
    (trace.catalog.process.filter, trace.catalog.process.filtered_sites) = ("warn".into(), 3);
    assert!(Folder::with(&trace).words("why t.aftertrace --last 1s").contains("the filter `warn` turned away 3 sites"));
    assert!(Folder::with(&rehash()).words("stats t.aftertrace --since 1h").contains("the cuts leave no records"));
    let (status, message) = Folder::new().failure("why .");
    assert!(status == 3 && message.contains("AFTERTRACE=off"), "{message}");
}

#[test]
fn a_folder_stands_for_its_newest_dump() {
    let folder = Folder::with(&crash());
    folder.save("z.aftertrace", &rehash());
    let older = File::options().write(true).open(folder.path("z.aftertrace")).unwrap();
    older.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    assert!(folder.json("why .")["trace"]["file"].as_str().unwrap().ends_with("t.aftertrace"));
}

#[test]
fn mistakes_get_a_hint_and_a_status_of_their_own() {
    let folder = Folder::with(&crash());
    for (arguments, expected, hint) in [
        ("show t.aftertrace --name chekout", 3, "did you mean `shop::checkout`?"),
        ("slow t.aftertrace --name Price", 3, "did you mean `shop::price`?"),
        ("show t.aftertrace --thread wroker", 3, "did you mean `worker`?"),
        ("show missing.aftertrace", 3, "does not exist"),
        ("show t.aftertrace --last 5", 2, "50ms"),
        ("show t.aftertrace --since 2s --until 1s", 2, "--since is later"),
        ("stat t.aftertrace", 2, "'stats'"),
        ("convert t.aftertrace -o t.txt", 2, ".pftrace"),
        ("convert t.aftertrace -o no/such/folder/t.json", 1, "cannot write"),
    ] {
        let (status, message) = folder.failure(arguments);
        assert!(status == expected && message.contains(hint), "{arguments}: {status} {message}");
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), function(&mut trace, "f", &[]));
    (0..5_000).for_each(|time| call(&mut trace, thread, site, time, time));
    let folder = Folder::with(&trace);
    let mut command = folder.command("show t.aftertrace --json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[test]
fn long_names_are_shortened_only_for_a_screen() {
    const NAME: &str = "service::storage::engine::日本語::compaction::Planner::next_level";
    let mut trace = Trace::new();
    let (thread, site) = (trace.thread(""), function(&mut trace, NAME, &[]));
    call(&mut trace, thread, site, 0, 1_234);
    let folder = Folder::with(&trace);
    assert!(folder.fitted("stats t.aftertrace").contains("\n…::Planner::next_level "));
    let piped = folder.command("stats t.aftertrace").env_remove("COLUMNS").output().unwrap().stdout;
    assert!(String::from_utf8(piped).unwrap().contains(NAME));
}

#[test]
fn help_has_examples_and_completions_have_flags() {
    let folder = Folder::new();
    for command in REPORTS.into_iter().chain(["open", "convert"]) {
        assert!(folder.text(&format!("{command} --help")).contains(&format!("Examples:\n  aftertrace {command} ")));
    }
    assert!(folder.text("completions bash").contains("--min-duration"));
}
