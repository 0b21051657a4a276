//! A start that finds dead processes' live files in hostile surroundings. It harms neither the program nor the files.

use std::fs;

use aftertrace_core::store::dumps_in;
use libc::{RLIMIT_AS, RLIMIT_FSIZE, RLIMIT_NPROC};

use crate::seccomp;
use crate::subjects::{Named, Sandbox, named};
use crate::support::*;
use crate::surroundings::{leave, limit};

pub const SUBJECTS: &[Named] = named![starts_under_a_limit, starves_the_conversion];
pub const TESTS: &[Named] = named![
    dead_files_wait_while_a_limit_leaves_no_room_to_convert_them,
    a_start_that_fails_converts_nothing,
    an_allocation_that_fails_in_a_conversion_does_not_end_the_program,
];

/// Leaves the live files of `workers` processes that were killed together, each after `events` events.
fn kill_workers(sandbox: &Sandbox, workers: usize, events: &str) {
    let start = |_| sandbox.start("fills_its_rings", &[("EVENTS", events), ("THEN", "stay")]);
    drop((0..workers).map(start).collect::<Vec<_>>());
}

fn starts_under_a_limit() {
    match &*variable("LIMIT") {
        "-f" => limit(RLIMIT_FSIZE, 0),
        "-u" => limit(RLIMIT_NPROC, 63),
        mebibytes => leave(RLIMIT_AS, mebibytes.parse::<u64>().unwrap() << 20),
    }
    if variable("LIMIT") == "-u" {
        // A thread that it asks for all the same ends the process.
        seccomp::kill_for(libc::SYS_clone3);
        seccomp::kill_for(libc::SYS_clone);
    }
    aftertrace::init();
}

fn dead_files_wait_while_a_limit_leaves_no_room_to_convert_them() {
    // The second start has tiny rings, but AFTERTRACE_MEMORY is still what caps the dead files.
    for (limit, cause) in [("-f", "ulimit -f"), ("-u", "ulimit -u"), ("25", "ulimit -v"), ("500", "ulimit -v")] {
        let sandbox = Sandbox::new();
        kill_workers(&sandbox, 2, "10");
        for _ in 0..2 {
            let warnings = sandbox.run_well("starts_under_a_limit", &[("LIMIT", limit)]);
            assert!(warnings.contains(cause), "{limit}: {warnings}");
            assert_eq!([sandbox.files("live").len(), sandbox.files("dumps").len()], [2, 0], "{limit}: {warnings}");
        }
        assert_eq!(sandbox.run_well("starts_under_a_limit", &[("LIMIT", "1024")]), "");
        assert_eq!([sandbox.files("live").len(), dumps_in(&sandbox.path("dumps")).len()], [0, 2], "{limit}");
    }
}

fn a_start_that_fails_converts_nothing() {
    let sandbox = Sandbox::new();
    kill_workers(&sandbox, 2, "10");
    fs::write(sandbox.path("file"), "").unwrap();
    let before = sandbox.files("live");
    assert_eq!(sandbox.run_well("fails_to_start", &[("AFTERTRACE_OUT", "file/a.json")]), "");
    assert_eq!((sandbox.files("live"), sandbox.files("dumps").len()), (before, 0));
}

fn starves_the_conversion() {
    leave(RLIMIT_AS, 4 << 30);
    aftertrace::init();
    let is_converting = || fs::read_dir("dumps").is_ok_and(|mut entries| entries.next().is_some());
    eventually("a conversion begins", is_converting);
    OTHER_THREADS_GET_NO_MEMORY.store(true, std::sync::atomic::Ordering::SeqCst);
    let is_told = || fs::read_to_string("stderr").unwrap().contains("out of memory; what earlier processes left");
    eventually("the conversion stops", is_told);
}

fn an_allocation_that_fails_in_a_conversion_does_not_end_the_program() {
    let sandbox = Sandbox::new();
    kill_workers(&sandbox, 4, "300000");
    let mut subject = sandbox.subject("starves_the_conversion", &[("RUST_BACKTRACE", "0")]);
    let output = subject.stderr(fs::File::create(sandbox.path("stderr")).unwrap()).output().unwrap();
    assert_eq!(status(&output), 0, "{}", fs::read_to_string(sandbox.path("stderr")).unwrap());
    assert!(sandbox.files("live").len() + dumps_in(&sandbox.path("dumps")).len() >= 4);
}
