//! The stack of a thread that faults, overflows or panics.

use std::hint::black_box;

use aftertrace::traced;

use crate::seccomp;
use crate::subjects::{Named, Sandbox, named};
use crate::support::{json, names, own_names, spawn, text, variable};

pub const SUBJECTS: &[Named] = named![fails];
pub const TESTS: &[Named] = named![
    each_failure_has_its_stack_also_under_a_filter_that_kills_for_reading_memory,
    traced_calls_are_merged_into_the_stack,
    an_overflow_keeps_both_ends_of_its_stack,
    a_corrupt_stack_costs_frames_and_stores_none_of_its_bytes,
    a_storm_of_caught_panics_is_counted_and_leaves_the_fatal_one_its_stack,
    stacks_can_be_switched_off_and_survive_conversion,
];

const SECRET: u64 = 0x5ec2_e75e_c2e7_5ec2;

#[traced(args)]
fn outer(order: u64) {
    let _scope = aftertrace::scope!("loading");
    middle();
}

#[inline(never)]
fn middle() {
    inner(7);
}

#[traced(args)]
fn inner(line: u64) {
    untraced();
}

extern "C" fn on_signal(_: libc::c_int) {
    fault();
}

#[inline(never)]
fn fault() {
    // SAFETY: the address is in the first page, which is never mapped, so the write traps and changes nothing.
    unsafe { *black_box(16 as *mut u8) = 1 };
}

#[inline(never)]
fn give_up() {
    panic!("no such order");
}

#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if black_box(true) { recurse(black_box([depth; 8])[0] + 1) + 1 } else { 0 }
}

#[inline(never)]
fn untraced() {
    match variable("HOW").as_str() {
        "fault" => fault(),
        "panic" => panic!("no such order"),
        "panic, then abort" => {
            struct Aborts;
            impl Drop for Aborts {
                fn drop(&mut self) {
                    std::process::abort();
                }
            }
            let _aborts = Aborts;
            give_up();
        }
        "abort" => std::process::abort(),
        "overflow" => _ = recurse(0),
        // SAFETY: the call traps, since nothing is mapped there.
        "bad call" => unsafe { std::mem::transmute::<usize, fn()>(black_box(24))() },
        // SAFETY: the handler has the right type.
        "in handler" => unsafe {
            libc::signal(libc::SIGUSR1, on_signal as *const () as usize);
            libc::raise(libc::SIGUSR1);
        },
        _ => {
            let mut start = 0u64;
            let words = black_box(&raw mut start);
            // SAFETY: none. It overwrites the callers' frames, and never returns to them.
            (0..64).for_each(move |index| unsafe { words.wrapping_add(32 + index).write_volatile(SECRET) });
            fault();
        }
    }
}

fn fails() {
    if !variable("SECCOMP").is_empty() {
        seccomp::kill_for(libc::SYS_process_vm_readv);
    }
    aftertrace::init();
    if !variable("STORM").is_empty() {
        spawn("storm", || (0..200).for_each(|_| drop(std::panic::catch_unwind(|| panic!("caught"))))).join().unwrap();
    }
    outer(42);
}

fn last_names(stack: &serde_json::Value) -> Vec<&str> {
    own_names(stack).into_iter().map(|name| name.rsplit("::").next().unwrap()).collect()
}

fn each_failure_has_its_stack_also_under_a_filter_that_kills_for_reading_memory() {
    let cases = [
        ("fault", "signal", &["fault"][..], ""),
        ("fault", "signal", &["fault"], "on"),
        ("panic", "panic", &[], "on"),
        ("panic, then abort", "panic", &["give_up"], ""),
        ("abort", "signal", &[], ""),
        ("bad call", "signal", &["?"], ""),
        ("in handler", "signal", &["fault", "on_signal"], ""),
    ];
    for (how, state, innermost, seccomp) in cases {
        let sandbox = Sandbox::new();
        sandbox.run("fails", &[("HOW", how), ("SECCOMP", seccomp), ("RUST_BACKTRACE", "0")]);
        let why = json(&sandbox, "why");
        let (stack, expected) =
            (&why["stacks"][0], [innermost, &["untraced", "inner", "middle", "outer", "fails"]].concat());
        assert!(last_names(stack).starts_with(&expected), "{how}: {:#?}", names(stack));
        assert!(stack["state"] == state && stack["complete"] == true && stack["name"] == "main", "{how}: {stack}");
    }
}

fn traced_calls_are_merged_into_the_stack() {
    let sandbox = Sandbox::new();
    sandbox.run("fails", &[("HOW", "fault")]);
    let report = text(&sandbox, "why");
    let expected = [
        "::fault\n",
        "failing.rs:",
        "::untraced\n",
        "::inner(line=7)",
        "::middle\n",
        "loading",
        "::outer(order=42)",
        "::fails",
    ];
    let rest = expected.iter().try_fold(report.as_str(), |rest, part| Some(rest.split_once(part)?.1));
    assert!(rest.is_some() && report.matches("::outer").count() == 1 && !report.contains("lang_start"), "{report}");
    assert!(text(&sandbox, "why --all").contains("lang_start"));
}

fn an_overflow_keeps_both_ends_of_its_stack() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("sh");
    command.args(["-c", "ulimit -s 512; exec \"$0\""]).arg(std::env::current_exe().unwrap());
    command.envs([("SUBJECT", "fails"), ("HOW", "overflow")]).output().unwrap();
    let why = json(&sandbox, "why");
    let (stack, own) = (&why["stacks"][0], last_names(&why["stacks"][0]));
    let omitted = stack["frames"].as_array().unwrap().iter().find_map(|frame| frame["omitted_before"].as_u64());
    assert!(own[0] == "recurse" && own.contains(&"outer") && omitted > Some(1000), "{stack}");
    assert!(text(&sandbox, "why").lines().count() < 70);
}

fn a_corrupt_stack_costs_frames_and_stores_none_of_its_bytes() {
    let sandbox = Sandbox::new();
    sandbox.run("fails", &[("HOW", "smash")]);
    let why = json(&sandbox, "why");
    assert!(
        last_names(&why["stacks"][0]).starts_with(&["fault", "untraced"]) && why["stacks"][0]["complete"] == false,
        "{why}"
    );
    assert_eq!(why["threads"][0]["calls"].as_array().unwrap().len(), 3);
    let dump = std::fs::read(&sandbox.files("dumps")[0]).unwrap();
    assert!(!dump.windows(4).any(|bytes| bytes == &SECRET.to_le_bytes()[..4]));
}

fn a_storm_of_caught_panics_is_counted_and_leaves_the_fatal_one_its_stack() {
    let sandbox = Sandbox::new();
    sandbox.run("fails", &[("HOW", "panic"), ("STORM", "on"), ("RUST_BACKTRACE", "0")]);
    let dump =
        sandbox.files("dumps").into_iter().find(|path| path.to_string_lossy().ends_with("-panic.aftertrace")).unwrap();
    let why = json(&sandbox, &format!("why {}", dump.display()));
    assert!(
        last_names(&why["stacks"][0]).starts_with(&["untraced"]) && why["missing"].to_string().contains("skipped"),
        "{why}"
    );
}

fn stacks_can_be_switched_off_and_survive_conversion() {
    let sandbox = Sandbox::new();
    sandbox.run("fails", &[("HOW", "fault"), ("AFTERTRACE_OUT", "stream.aftertrace")]);
    text(&sandbox, "convert -o copy.aftertrace --redact-all");
    let stacks = ["why", "why stream.aftertrace", "why copy.aftertrace"]
        .map(|it| json(&sandbox, it)["stacks"][0]["frames"].clone());
    assert!(stacks[0].is_array() && stacks[0] == stacks[1] && stacks[0] == stacks[2], "{stacks:?}");

    let sandbox = Sandbox::new();
    sandbox.run("fails", &[("HOW", "fault"), ("AFTERTRACE_STACKS", "off"), ("AFTERTRACE_VITALS", "off")]);
    let why = json(&sandbox, "why");
    assert!(why["stacks"][0].is_null() && why["vitals"].is_null(), "{why}");
    assert_eq!(why["missing"].to_string().matches("switched off").count(), 2);
}
