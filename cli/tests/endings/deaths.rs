//! 10,000 events, and then each way to end.

use std::hint::black_box;
use std::os::unix::fs::PermissionsExt;
use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;

use aftertrace::trace::Cause;
use aftertrace::{Builder, traced};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGTERM};

use crate::subjects::{Named, Sandbox, named};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![ends];
pub const TESTS: &[Named] = named![
    every_ending_keeps_every_event,
    every_ending_keeps_every_event_while_others_record_at_full_speed,
    rarer_crashes_do_too,
    a_panic_that_ends_the_program_is_one_dump_with_its_message_and_place,
    an_overflow_on_a_worker_keeps_rusts_message,
    a_crash_ends_the_stream_too,
    two_threads_crash_at_once,
    a_crash_inside_the_dump_leaves_the_status_and_the_live_file,
    success_and_shutdown_leave_nothing,
    each_hook_can_be_turned_off,
];

const FAULT: Cause = Cause::Signal { signal: SIGSEGV, address: Some(BAD_ADDRESS) };
const EIGHT: [(&str, i32, Cause); 8] = [
    ("return", 0, Cause::Exit { status: Some(0) }),
    ("panic", 101, Cause::Panic),
    ("exit", 3, Cause::Exit { status: Some(3) }),
    ("abort", -SIGABRT, sent(SIGABRT)),
    ("fault", -SIGSEGV, FAULT),
    ("overflow", -SIGABRT, Cause::StackOverflow),
    ("15", -SIGTERM, Cause::Unrecorded),
    ("9", -SIGKILL, Cause::Unrecorded),
];

const fn sent(signal: i32) -> Cause {
    Cause::Signal { signal, address: None }
}

fn ends() {
    let off = variable("HOOK_OFF");
    Builder::new().dump_on_panic(off != "panic").dump_on_signal(off != "signal").init();
    count(0..10_000);
    if variable("BUSY") == "yes" {
        (0..2).for_each(|_| start_lapping());
    }
    end(&variable("HOW"));
}

#[traced(args(how))]
fn end(how: &str) {
    extern "C" fn cannot_unwind() {
        end("panic");
    }
    match how {
        "return" => {}
        "panic" => panic!("the shelf is {}", black_box("empty")),
        "panic, abort" => cannot_unwind(),
        "panic, late" => {
            let payload = std::panic::catch_unwind(|| end("panic")).unwrap_err();
            let is_dump = |entry: std::fs::DirEntry| entry.path().extension().is_some_and(|it| it == "aftertrace");
            eventually("it counts as caught", || {
                std::fs::read_dir("dumps").into_iter().flatten().flatten().any(is_dump)
            });
            std::panic::resume_unwind(payload);
        }
        "exit" => std::process::exit(3),
        "abort" => std::process::abort(),
        "fault" => fault(),
        "overflow" => _ = recurse(0),
        "worker overflow" => _ = spawn("deep", || traced_recursion(0)).join(),
        "allocator" => {
            CRASH_IN_ALLOCATOR.store(true, SeqCst);
            black_box(Vec::<u8>::with_capacity(12345));
        }
        "two" => {
            static BOTH: Barrier = Barrier::new(2);
            let _ = [fault, || raise(SIGILL)].map(|crash| spawn("crasher", move || (BOTH.wait(), crash())));
            crate::subjects::stay();
        }
        "cut rings" => {
            // Reading the rings now raises SIGBUS.
            let live = std::fs::read_dir("live").unwrap().next().unwrap().unwrap().path();
            std::fs::File::options().write(true).open(live).unwrap().set_len(65536).unwrap();
            std::process::abort();
        }
        "shutdown" => {
            aftertrace::shutdown().unwrap();
            count(0..5);
            assert_eq!((aftertrace::dump("late"), aftertrace::shutdown()), (Ok(None), Ok(())));
            fault();
        }
        signal => raise(signal.parse().unwrap()),
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { recurse(depth + 1) + black_box([depth; 100])[7] } else { 0 }
}

#[traced(args(depth))]
fn traced_recursion(depth: u64) -> u64 {
    if black_box(true) { traced_recursion(depth + 1) + black_box([depth; 100])[7] } else { 0 }
}

/// Runs the subject, and checks its status against a run without the recorder, and its one dump.
fn check(how: &str, code: i32, cause: Cause, busy: &str) -> (Sandbox, std::process::Output) {
    let (sandbox, at_exit) = (Sandbox::new(), if how == "return" { "always" } else { "" });
    let output = sandbox.run("ends", &[("HOW", how), ("BUSY", busy), SMALL, ("AFTERTRACE_DUMP_AT_EXIT", at_exit)]);
    assert_eq!(status(&output), code, "{how}: {}", stderr(&output));
    if how != "panic, late" {
        assert_eq!(output.status, sandbox.run("ends", &[("HOW", how), ("AFTERTRACE", "off")]).status, "{how}");
    }
    if cause == Cause::Unrecorded {
        assert!(said(&output).is_empty() && text(&sandbox, "why").contains("No ending was recorded."));
    } else {
        let line = format!("recording saved to {}", sandbox.files("dumps")[0].display());
        assert_eq!(said(&output)[usize::from(how == "panic, late")..], [line], "{how}");
    }
    let trace = sandbox.only_trace("dumps");
    assert_eq!((trace.catalog.ending.cause, trace.catalog.damage_count()), (cause, 0), "{how}");
    assert!(has_numbers(&trace, 0..10_000), "{how} kept {}", numbers(&trace).len());
    assert_eq!(sandbox.files("live").len(), 0, "{how}");
    let modes =
        [sandbox.path("dumps"), sandbox.files("dumps").remove(0)].map(|it| it.metadata().unwrap().permissions());
    assert_eq!(modes.map(|it| it.mode() & 0o777), [0o700, 0o600], "{how}");
    (sandbox, output)
}

fn every_ending_keeps_every_event() {
    EIGHT.into_iter().for_each(|(how, code, cause)| drop(check(how, code, cause, "no")));
}

fn every_ending_keeps_every_event_while_others_record_at_full_speed() {
    EIGHT.into_iter().for_each(|(how, code, cause)| drop(check(how, code, cause, "yes")));
}

fn rarer_crashes_do_too() {
    check("allocator", -SIGSEGV, FAULT, "no");
    check("allocator", -SIGSEGV, FAULT, "yes");
    [SIGILL, SIGFPE].into_iter().for_each(|signal| drop(check(&signal.to_string(), -signal, sent(signal), "no")));
    // Rust's own handler swallows these when they are only sent.
    for signal in [SIGSEGV, SIGBUS].map(|signal| signal.to_string()) {
        let sandbox = Sandbox::new();
        assert_eq!((sandbox.run_well("ends", &[("HOW", &signal)]), kinds(&sandbox)), (String::new(), vec![]));
    }
}

fn a_panic_that_ends_the_program_is_one_dump_with_its_message_and_place() {
    for (how, code) in [("panic", 101), ("panic, abort", -SIGABRT), ("panic, late", 101)] {
        let (sandbox, output) = check(how, code, Cause::Panic, "no");
        let why = json(&sandbox, "why");
        assert_eq!(
            (why["ending"]["message"].as_str(), kinds(&sandbox)),
            (Some("the shelf is empty"), vec!["panic".into()])
        );
        let location = why["ending"]["location"].as_str().unwrap();
        assert!(location.contains("deaths.rs:") && stderr(&output).contains(&format!("panicked at {location}")));
        assert_eq!(calls(&why, "main")[0], r#"end {"how":"panic"}"#);
    }
}

fn an_overflow_on_a_worker_keeps_rusts_message() {
    let (sandbox, output) = check("worker overflow", -SIGABRT, Cause::StackOverflow, "no");
    assert!(stderr(&output).contains("has overflowed its stack"), "{}", stderr(&output));
    assert!(text(&sandbox, "why").lines().any(|line| line.contains("stack overflow on") && line.contains("deep")));
}

fn a_crash_ends_the_stream_too() {
    let sandbox = Sandbox::new();
    sandbox.run("ends", &[("HOW", "fault"), ("AFTERTRACE_OUT", "out.aftertrace")]);
    let stream = sandbox.trace("out.aftertrace");
    assert!(has_numbers(&stream, 0..10_000) && stream.catalog.ending.cause == FAULT);
}

fn two_threads_crash_at_once() {
    for _ in 0..10 {
        let sandbox = Sandbox::new();
        let output = sandbox.run("ends", &[("HOW", "two")]);
        text(&sandbox, "list");
        let trace = sandbox.only_trace("dumps");
        let ending = (trace.catalog.ending.cause, -status(&output));
        assert!([(FAULT, SIGSEGV), (sent(SIGILL), SIGILL)].contains(&ending), "{ending:?}");
        assert!(has_numbers(&trace, 0..10_000) && trace.catalog.damage_count() == 0);
    }
}

fn a_crash_inside_the_dump_leaves_the_status_and_the_live_file() {
    let sandbox = Sandbox::new();
    assert_eq!(status(&sandbox.run("ends", &[("HOW", "cut rings"), SMALL])), -SIGABRT);
    assert_eq!(kinds(&sandbox).iter().filter(|kind| *kind == "crash").count(), 0);
    assert_eq!(sandbox.only_trace("live").catalog.ending.cause, sent(SIGABRT));
}

fn success_and_shutdown_leave_nothing() {
    for (how, at_exit, code) in [("return", "", 0), ("exit", "Never", 3), ("shutdown", "", -SIGSEGV)] {
        let sandbox = Sandbox::new();
        let variables = [("HOW", how), ("AFTERTRACE_DUMP_AT_EXIT", at_exit), ("AFTERTRACE_OUT", "out.aftertrace")];
        let output = sandbox.run("ends", &variables);
        assert_eq!((status(&output), stderr(&output)), (code, String::new()));
        assert!(!sandbox.path("dumps").exists() && sandbox.files("live").is_empty());
        let stream = sandbox.trace("out.aftertrace");
        assert!(has_numbers(&stream, 0..10_000));
        assert_eq!(stream.catalog.ending.cause == Cause::Shutdown, how == "shutdown");
    }
}

fn each_hook_can_be_turned_off() {
    let sandbox = Sandbox::new();
    sandbox.run("ends", &[("HOW", "panic"), ("HOOK_OFF", "panic")]);
    assert_eq!(sandbox.only_trace("dumps").catalog.ending.cause, Cause::Exit { status: Some(101) });
    let sandbox = Sandbox::new();
    sandbox.run("ends", &[("HOW", "fault"), ("HOOK_OFF", "signal")]);
    assert_eq!(sandbox.only_trace("live").catalog.ending.cause, Cause::Unrecorded);
}
