//! Programs that use up their memory, and must still end with their own status.

use std::time::Duration;

use aftertrace::trace::Cause;
use aftertrace::traced;

use crate::subjects::{Named, Sandbox, named};
use crate::support::*;
use crate::surroundings::leave;

pub const SUBJECTS: &[Named] =
    named![uses_up_its_memory, starves_the_background_threads, catches_a_panic_with_little_memory];
pub const TESTS: &[Named] = named![
    an_exit_with_no_memory_left_keeps_its_status_and_is_dumped,
    an_allocation_that_fails_on_a_background_thread_does_not_end_the_program,
    a_caught_panic_that_cannot_be_dumped_holds_up_neither_the_rings_nor_the_exit,
];

#[traced(slow = "1ms")]
fn linger() {
    std::thread::sleep(Duration::from_millis(250));
}

fn uses_up_its_memory() {
    let (resource, code) = (variable("LIMIT").parse().unwrap(), variable("STATUS").parse().unwrap());
    aftertrace::init();
    count(0..100);
    // After the second flush, the writer thread has nothing left to write.
    (0..2).for_each(|_| aftertrace::flush().unwrap());
    leave(resource, 1 << 20);
    for size in (4..20).rev().map(|power| 1 << power) {
        // SAFETY: it has no preconditions.
        while !std::hint::black_box(unsafe { libc::malloc(size) }).is_null() {}
    }
    count(100..20_000);
    linger();
    std::process::exit(code)
}

fn an_exit_with_no_memory_left_keeps_its_status_and_is_dumped() {
    for limit in [libc::RLIMIT_AS, libc::RLIMIT_DATA] {
        for (code, outputs) in [(0, ""), (3, ""), (3, "a.aftertrace,a.pftrace")] {
            let (sandbox, [limit, wanted]) = (Sandbox::new(), [limit as i32, code].map(|it| it.to_string()));
            let variables =
                [("LIMIT", &*limit), ("STATUS", &wanted), ("AFTERTRACE_OUT", outputs), ("RUST_BACKTRACE", "0")];
            let output = sandbox.run("uses_up_its_memory", &variables);
            assert_eq!((status(&output), sandbox.files("live").len()), (code, 0), "{}", stderr(&output));
            if code != 0 {
                let dump = sandbox.files("dumps").into_iter().find(|it| it.to_string_lossy().contains("-exit."));
                let trace = crate::subjects::read(&dump.unwrap());
                assert!(
                    has_numbers(&trace, 0..20_000) && trace.catalog.ending.cause == Cause::Exit { status: Some(3) }
                );
            }
        }
    }
}

fn starves_the_background_threads() {
    leave(libc::RLIMIT_AS, 4 << 30);
    aftertrace::init();
    count(0..100);
    aftertrace::flush().unwrap();
    OTHER_THREADS_GET_NO_MEMORY.store(true, std::sync::atomic::Ordering::SeqCst);
    count(100..200);
    assert!(aftertrace::flush().unwrap_err().to_string().contains("out of memory"));
    linger();
    std::thread::sleep(Duration::from_millis(300));
    std::process::exit(3)
}

fn an_allocation_that_fails_on_a_background_thread_does_not_end_the_program() {
    let sandbox = Sandbox::new();
    let variables = [("AFTERTRACE_OUT", "a.aftertrace"), ("RUST_BACKTRACE", "0")];
    let output = sandbox.run("starves_the_background_threads", &variables);
    assert_eq!((status(&output), stderr(&output).lines().count()), (3, said(&output).len()), "{}", stderr(&output));
    assert!(said(&output).iter().any(|line| line.ends_with("no output gets any more records")));
    assert!(has_numbers(&sandbox.only_trace("dumps"), 0..200) && has_numbers(&sandbox.trace("a.aftertrace"), 0..100));
}

fn catches_a_panic_with_little_memory() {
    leave(libc::RLIMIT_AS, 4 << 30);
    aftertrace::init();
    count(0..1);
    let is_starved = variable("HOW") == "starved";
    if is_starved {
        // The threads have started by then.
        std::thread::sleep(Duration::from_millis(200));
        OTHER_THREADS_GET_NO_MEMORY.store(true, std::sync::atomic::Ordering::SeqCst);
    } else {
        leave(libc::RLIMIT_AS, 4 << 20);
    }
    // The second panic finds the maintenance thread parked, if the first has starved it.
    for _ in 0..2 {
        std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
        std::thread::sleep(Duration::from_millis(400));
    }
    count(1..50_000);
    if is_starved {
        // With a blocked signal, the exit looks like one from a handler.
        // SAFETY: a set is plain integers, and the pointers are to ours.
        unsafe {
            let mut blocked = std::mem::zeroed();
            libc::sigaddset(&raw mut blocked, libc::SIGUSR1);
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, std::ptr::null_mut());
        }
    }
    std::process::exit(3)
}

fn a_caught_panic_that_cannot_be_dumped_holds_up_neither_the_rings_nor_the_exit() {
    for (how, folder) in [("short", "dumps"), ("starved", "live")] {
        let (sandbox, began) = (Sandbox::new(), std::time::Instant::now());
        let variables = [("HOW", how), ("AFTERTRACE_MEMORY", "256KiB"), ("RUST_BACKTRACE", "0")];
        let output = sandbox.run("catches_a_panic_with_little_memory", &variables);
        assert_eq!(status(&output), 3, "{}", stderr(&output));
        assert!(began.elapsed() < Duration::from_secs(10), "{how}");
        assert_eq!(numbers(&sandbox.only_trace(folder)).last(), Some(&49_999), "{how}");
    }
}
