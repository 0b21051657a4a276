//! Forked children, children that inherit the environment, and a program's next start.

use std::process::Command;

use aftertrace::trace::Cause;
use aftertrace::{Builder, traced};

use crate::subjects::{Named, Sandbox, named, read, say_ready, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![forks, daemonises, starts_a_child, counts_and_stays];
pub const TESTS: &[Named] = named![
    a_forked_child_is_off_until_it_starts_a_recording_of_its_own,
    a_daemon_does_not_keep_its_dead_parent_looking_alive,
    a_child_does_not_overwrite_its_parents_output,
    the_next_start_reaps_the_dead_and_spares_the_living,
];

/// Gives the child's pid, or 0 in the child.
#[traced]
fn fork() -> i32 {
    // SAFETY: the only other threads are the recorder's, which hold nothing that the child uses.
    unsafe { libc::fork() }
}

fn in_child(body: impl FnOnce()) {
    let child = fork();
    if child == 0 {
        body();
        std::process::exit(0);
    }
    let mut status = 0;
    // SAFETY: the pointer is to an integer of ours.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    println!("{}", status & !0x80);
}

fn forks() {
    aftertrace::init();
    let _open_across_the_fork = aftertrace::scope!("parent");
    count(0..50);
    in_child(|| {
        count(1000..11_000);
        assert_eq!((aftertrace::dump("off"), aftertrace::flush()), (Ok(None), Ok(())));
    });
    in_child(fault);
    in_child(|| {
        count(500..600);
        Builder::new().try_init().unwrap();
        count(2000..2100);
        fault();
    });
    count(50..100);
}

fn a_forked_child_is_off_until_it_starts_a_recording_of_its_own() {
    let sandbox = Sandbox::new();
    let output = sandbox.run("forks", &[("AFTERTRACE_OUT", "out.aftertrace")]);
    assert_eq!((status(&output), &*output.stdout), (0, &b"0\n11\n11\n"[..]), "{}", stderr(&output));
    let (parent, child) = (sandbox.trace("out.aftertrace"), sandbox.only_trace("dumps"));
    assert!(has_numbers(&parent, 0..100) && parent.catalog.ending.cause == Cause::Exit { status: Some(0) });
    assert!(has_numbers(&child, 2000..2100) && child.lines().len() == 100, "{:?}", child.lines());
    assert_ne!(parent.catalog.process.pid, child.catalog.process.pid);
}

fn daemonises() {
    aftertrace::init();
    count(0..10);
    if fork() != 0 {
        raise(libc::SIGKILL);
    }
    count(100..10_000);
    say_ready();
    // It ends when the test closes the pipe.
    std::io::stdin().lines().for_each(drop);
}

fn a_daemon_does_not_keep_its_dead_parent_looking_alive() {
    use std::process::Stdio;
    let sandbox = Sandbox::new();
    let mut parent = sandbox.subject("daemonises", &[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _keeps_the_daemon = parent.stdin.take();
    std::io::Read::read_exact(parent.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
    parent.wait().unwrap();
    assert_eq!(json(&sandbox, "list")["recordings"][0]["state"], "killed");
    assert!(has_numbers(&sandbox.only_trace("dumps"), 0..10));
}

fn starts_a_child() {
    aftertrace::init();
    if variable("IS_CHILD") == "yes" {
        return count(100..200);
    }
    count(0..50);
    aftertrace::flush().unwrap();
    assert!(Command::new(std::env::current_exe().unwrap()).env("IS_CHILD", "yes").status().unwrap().success());
    count(50..100);
}

fn a_child_does_not_overwrite_its_parents_output() {
    for (name, warnings) in [("out/a.aftertrace", 1), ("out/a.ctf", 1), ("out/a.xray", 1), ("out/%p.aftertrace", 0)] {
        let sandbox = Sandbox::new();
        std::fs::create_dir(sandbox.path("out")).unwrap();
        let said = sandbox.run_well("starts_a_child", &[("AFTERTRACE_OUT", name)]);
        assert_eq!(said.matches("another process is writing").count(), warnings, "{said}");
        let files = sandbox.files("out").into_iter().filter(|path| path.extension().unwrap() != "names");
        let traces: Vec<_> = files.map(|path| (read(&path), path)).collect();
        let of = |wanted: std::ops::Range<u64>| traces.iter().find(|(trace, _)| has_numbers(trace, wanted.clone()));
        let (Some((parent, path)), Some(_)) = (of(0..100), of(100..200)) else { panic!("{name} lost records") };
        assert_eq!(*path, sandbox.path(&name.replace("%p", &parent.catalog.process.pid.to_string())));
    }
}

fn counts_and_stays() {
    aftertrace::init();
    count(0..100);
    say_ready();
    stay();
}

fn the_next_start_reaps_the_dead_and_spares_the_living() {
    let sandbox = Sandbox::new();
    let living = sandbox.start("counts_and_stays", &[]);
    send(living.0.id(), libc::SIGSTOP);
    let dead = sandbox.start("counts_and_stays", &[]).0.id();
    sandbox.run_well("ends", &[("HOW", "return")]);
    let reaped = sandbox.only_trace("dumps");
    assert_eq!((reaped.catalog.process.pid, reaped.catalog.ending.cause), (dead, Cause::Unrecorded));
    assert!(has_numbers(&reaped, 0..100));
    assert_eq!(sandbox.only_trace("live").catalog.process.pid, living.0.id());
}
