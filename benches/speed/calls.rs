//! Plain calls and events, into rings that wrap.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Duration;

use aftertrace::{event, traced};

use crate::measure::{self, ROUND, ROUNDS, Row, Target, per_call, report, round};

#[traced]
#[inline(never)]
pub fn call(number: u64) -> u64 {
    black_box(number)
}

#[traced(args)]
#[inline(never)]
fn call_with_arguments(id: u64, size: u64, key: &str) -> u64 {
    black_box(id)
}

#[traced(untimed)]
#[inline(never)]
fn untimed_call(number: u64) -> u64 {
    black_box(number)
}

#[traced(level = "trace")]
#[inline(never)]
fn switched_off(number: u64) -> u64 {
    black_box(number)
}

#[inline(never)]
fn untraced(number: u64) -> u64 {
    black_box(number)
}

pub fn run() {
    aftertrace::try_init().expect("recording starts");
    // No row has the cost of the bare call taken off.
    measure::compare(vec![
        Row::new("the same function without the attribute", None, |n| _ = untraced(n)),
        Row::new("call", 1.25, |n| _ = call(n)),
        Row::new("call with two u64 and a 16-byte string", 1.6, |n| {
            call_with_arguments(n, black_box(n + 7), black_box("0123456789abcdef"));
        }),
        Row::new("untimed call", 0.4, |n| _ = untimed_call(n)),
        Row::new("event with two u64", 0.9, |n| event!("hit", id = n, size = black_box(n + 7))),
        Row::new("switched off", 0.08, |n| _ = switched_off(n)),
    ]);
    for live in measure::files_in("AFTERTRACE_LIVE_DIR") {
        let (kept, overwritten) = measure::count_records(&live);
        assert_eq!(kept + overwritten, 7 * ROUND * ROUNDS, "every record went through the ring");
    }
    two_threads();
}

/// A round of two threads counts as its slower thread's time.
fn two_threads() {
    let barrier = Barrier::new(2);
    let calls = || round(|n| _ = call(n));
    let together = || {
        barrier.wait();
        // Long enough for both threads to be awake before either is timed, and until both have been.
        let time = [calls(), calls(), calls()][1];
        barrier.wait();
        time
    };
    let (own, other): (Vec<(Duration, Duration)>, Vec<Duration>) = std::thread::scope(|threads| {
        let other = threads.spawn(|| (0..ROUNDS).map(|_| together()).collect());
        ((0..ROUNDS).map(|_| (calls(), together())).collect(), other.join().expect("the thread ends"))
    });
    let alone = own.iter().map(|round| round.0).min().unwrap_or_default();
    let both = own.iter().zip(other).map(|(own, other)| own.1.max(other)).min().unwrap_or_default();
    report("call, two threads at once", per_call(both) / per_call(alone), "times one", Target::AtMost(1.1));
}
