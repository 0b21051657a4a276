//! Async calls, and `tracing`'s spans and events.
//!
//! Each subscriber is the global default of a process of its own, as it would be in a program: a scoped one makes
//! `tracing` itself slower.

use std::hint::black_box;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::task::{Context, Waker};

use aftertrace::traced;
use tracing::subscriber::set_global_default;
use tracing_subscriber::layer::{Layer, SubscriberExt};

use crate::measure::{self, ROUND, ROUNDS, Row, Target, report};

const CONTENDER: &str = "BENCH_CONTENDER";

struct Nothing;

impl<S: tracing::Subscriber> Layer<S> for Nothing {}

#[traced]
async fn async_call(number: u64) -> u64 {
    black_box(number)
}

#[inline(never)]
fn poll_once(number: u64) {
    let _ = black_box(pin!(async_call(number)).poll(&mut Context::from_waker(Waker::noop())));
}

/// It is created, entered, left and closed.
#[inline(never)]
fn span(number: u64) {
    let _entered = tracing::info_span!("request", id = number, size = black_box(number + 7)).entered();
}

#[inline(never)]
fn event(number: u64) {
    tracing::info!(id = number, size = black_box(number + 7));
}

pub fn run() {
    let pairs = match std::env::var(CONTENDER).as_deref() {
        Ok("subscriber") => subscriber(),
        #[cfg(feature = "layer")]
        Ok("layer") => layer(),
        Ok(_) => registry(),
        Err(_) => return run_each(),
    };
    eprint!("{pairs}");
}

fn run_each() {
    let span_in_pairs = |contender| -> f64 {
        let mut command = Command::new(std::env::current_exe().expect("the benchmark has a path"));
        let output = command.env(CONTENDER, contender).stdout(Stdio::inherit()).output().expect("it starts");
        let said = String::from_utf8_lossy(&output.stderr);
        said.parse().unwrap_or_else(|_| panic!("{contender} failed: {said}"))
    };
    let ratio = span_in_pairs("subscriber") / span_in_pairs("registry");
    report("span, subscriber against Registry", ratio, "times", Target::AtMost(1.0));
    if cfg!(feature = "layer") {
        span_in_pairs("layer");
    }
}

fn subscriber() -> f64 {
    aftertrace::try_init().expect("recording starts");
    set_global_default(aftertrace::subscriber()).expect("it is the first");
    let pairs = measure::compare(vec![
        Row::new("span with two fields, subscriber", 4.4, span),
        Row::new("event with two fields, subscriber", 2.5, event),
        Row::new("async call, one poll", 3.0, poll_once),
    ]);
    check_records(4 + 1 + 4);
    pairs[0]
}

#[cfg(feature = "layer")]
fn layer() -> f64 {
    aftertrace::try_init().expect("recording starts");
    set_global_default(tracing_subscriber::registry().with(aftertrace::layer())).expect("it is the first");
    let pairs = measure::compare(vec![
        Row::new("span with two fields, layer", 8.5, span),
        Row::new("event with two fields, layer", 2.5, event),
    ]);
    check_records(4 + 1);
    pairs[0]
}

fn registry() -> f64 {
    set_global_default(tracing_subscriber::registry().with(Nothing)).expect("it is the first");
    measure::compare(vec![Row::new("span, Registry with a layer that does nothing", None, span)])[0]
}

fn check_records(per_turn: u64) {
    for live in measure::files_in("AFTERTRACE_LIVE_DIR") {
        let (kept, overwritten) = measure::count_records(&live);
        // The reader supplies the openings of a span that the wrap cut in two.
        let supplied = (kept + overwritten).checked_sub(per_turn * ROUND * ROUNDS);
        assert!(matches!(supplied, Some(0..=2)), "every record went through the ring: {kept} + {overwritten}");
    }
}
