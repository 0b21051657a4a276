//! Durations and ages while the counter and the monotonic clock jump apart, as they do across a suspend.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::{Duration, Instant};

use aftertrace::traced;

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![is_suspended, waits_in_another_time];
pub const TESTS: &[Named] = named![durations_are_right_after_a_suspend, a_reader_gets_ages_right_whatever_the_clock];

const SECOND: i64 = 1_000_000_000;
/// What is added to the monotonic clock, and the reading at which it stands still, if it does.
static SHIFT_NS: AtomicI64 = AtomicI64::new(0);
static STOPPED_AT_NS: AtomicU64 = AtomicU64::new(u64::MAX);

/// Takes the place of the C library's function throughout this program.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> c_int {
    // SAFETY: the caller gives room for a time.
    let (result, time) = unsafe { (libc::syscall(libc::SYS_clock_gettime, clock, time), &mut *time) };
    if clock == libc::CLOCK_MONOTONIC {
        let stopped_at = STOPPED_AT_NS.load(SeqCst);
        let now = ((time.tv_sec * SECOND + time.tv_nsec + SHIFT_NS.load(SeqCst)) as u64).min(stopped_at) as i64;
        (time.tv_sec, time.tv_nsec) = (now / SECOND, now % SECOND);
    }
    result as c_int
}

#[traced(slow = "50ms")]
fn nap() -> Duration {
    let start = Instant::now();
    std::thread::sleep(Duration::from_millis(100));
    start.elapsed()
}

fn is_suspended() {
    aftertrace::init();
    count(0..1);
    if variable("COUNTER") == "runs on" {
        STOPPED_AT_NS.store(aftertrace_core::sys::clock::monotonic_ns(), SeqCst);
        std::thread::sleep(Duration::from_secs(1));
        SHIFT_NS.store(-SECOND, SeqCst);
        STOPPED_AT_NS.store(u64::MAX, SeqCst);
    } else {
        SHIFT_NS.store(60 * SECOND, SeqCst);
    }
    std::thread::sleep(Duration::from_millis(300));
    let start = Instant::now();
    println!("{} {}", nap().as_nanos(), start.elapsed().as_nanos());
}

fn durations_are_right_after_a_suspend() {
    for (counter, clock) in [("runs on", "auto"), ("falls behind", "auto"), ("falls behind", " Monotonic")] {
        let sandbox = Sandbox::new();
        let output = sandbox.run("is_suspended", &[("COUNTER", counter), ("AFTERTRACE_CLOCK", clock)]);
        assert_eq!((kinds(&sandbox), said(&output).len()), (vec!["slow.1".to_owned()], 1), "{counter}");
        let bounds: Vec<f64> =
            String::from_utf8_lossy(&output.stdout).split_whitespace().flat_map(str::parse).collect();
        let shown = json(&sandbox, "slow")["calls"][0]["duration_ns"].as_f64().unwrap();
        assert!((0.97 * bounds[0]..1.03 * bounds[1]).contains(&shown), "{counter}: {shown} is not within {bounds:?}");
    }
}

/// Its monotonic clock is an hour ahead of the reader's, as in another time namespace.
fn waits_in_another_time() {
    SHIFT_NS.store(3600 * SECOND, SeqCst);
    aftertrace::init();
    let _scope = aftertrace::scope!("waiting");
    say_ready();
    stay();
}

fn a_reader_gets_ages_right_whatever_the_clock() {
    for clock in ["auto", "monotonic"] {
        let (sandbox, start) = (Sandbox::new(), Instant::now());
        let running = sandbox.start("waits_in_another_time", &[("AFTERTRACE_CLOCK", clock)]);
        send(running.0.id(), libc::SIGSTOP);
        std::thread::sleep(Duration::from_millis(300));
        let why = json(&sandbox, &format!("why --pid {}", running.0.id()));
        let age = Duration::from_nanos(why["threads"][0]["calls"][0]["age_ns"].as_u64().unwrap());
        assert!((Duration::from_millis(290)..start.elapsed()).contains(&age), "{clock}: {age:?}");
    }
}
