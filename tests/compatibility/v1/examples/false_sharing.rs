//! Two threads, each with a counter of its own, that slow each other down.
//!
//! ```text
//! aftertrace run --instrument calls,memory -- cargo run --release --features hooks --example false_sharing
//! aftertrace sharing
//! ```
//!
//! With `-- padded` after that, each counter has a cache line to itself. With `-- shared`, the threads use one counter.

use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace::{Layout, memory};

const BUMPS: u64 = 200_000;

/// The alignment only makes sure that the two are in one line.
#[derive(Default, Layout)]
#[repr(align(16))]
struct Counters {
    hits: AtomicU64,
    misses: AtomicU64,
}

#[derive(Default, Layout)]
#[repr(align(128))]
struct Padded<T>(T);

#[derive(Default, Layout)]
struct PaddedCounters {
    hits: Padded<AtomicU64>,
    misses: Padded<AtomicU64>,
}

#[inline(never)]
fn bump(counter: &AtomicU64, start: &Barrier) {
    start.wait();
    for _ in 0..BUMPS {
        counter.fetch_add(1, Relaxed);
    }
}

fn race(first: &AtomicU64, second: &AtomicU64) {
    let start = &Barrier::new(2);
    std::thread::scope(|threads| {
        for (name, counter) in [("first", first), ("second", second)] {
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn_scoped(threads, move || bump(counter, start)).expect("the thread starts");
        }
    });
    println!("{} and {}", first.load(Relaxed), second.load(Relaxed));
}

fn main() {
    aftertrace::init();
    let (counters, padded) = (Counters::default(), PaddedCounters::default());
    let _typed = (memory::annotate(&counters), memory::annotate(&padded));
    match std::env::args().nth(1).as_deref() {
        None => race(&counters.hits, &counters.misses),
        Some("padded") => race(&padded.hits.0, &padded.misses.0),
        Some("shared") => race(&counters.hits, &counters.hits),
        Some(_) => {
            eprintln!("usage: false_sharing [padded | shared]");
            std::process::exit(2);
        }
    }
}
