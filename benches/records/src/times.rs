//! Times, in bare rings. The machine may be noisy, so the works take turns in short rounds.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use aftertrace::Builder;

use crate::child::{self, Figures};
use crate::clock;
use crate::work::{self, BARE_RING, CALL, Setup, UNTRACED, Work};

/// Enough to outlast a neighbour on the same core, who can halve the speed for seconds.
pub const ROUNDS: u64 = 400;
/// Enough for a round to cross many chunks.
pub const CALLS: u64 = 20_000;
const CALLS_APART: u64 = 300;

pub fn print() {
    let [subscriber, layer, registry] = Setup::ALL.map(|setup| child::ask("times", setup.name()));
    let in_bare_rings = |figures: &Figures, work: &Work| {
        [0, 1].map(|spacing| figures[work.name][spacing] / figures[BARE_RING.name][spacing])
    };
    let print_row = |name: &str, [close, apart]: [f64; 2]| {
        let unit = &subscriber[BARE_RING.name];
        println!("{name:<66} {close:>6.2} {:>7.1} {apart:>9.2} {:>7.1}", close * unit[0], apart * unit[1]);
    };
    println!("\n{:<66} {:>14} {:>17}", "Bare rings, and ns", "back to back", "microseconds apart");
    for work in [UNTRACED, BARE_RING].iter().chain(Setup::Subscriber.works()) {
        print_row(work.name, in_bare_rings(&subscriber, work));
    }
    for work in Setup::Layer.works() {
        let (with, without) = (in_bare_rings(&layer, work), in_bare_rings(&registry, work));
        print_row(&work::layer_row(work), [with[0] - without[0], with[1] - without[1]]);
    }
    let slowdown = child::ask("two-threads", CALL.name)[CALL.name][0];
    println!("With two threads at once, a call takes {slowdown:.2} times as long.");
}

/// For each work, the nanoseconds of a call back to back, and what it adds to a call that pauses.
pub fn measure(setup: Setup) -> Figures {
    setup.install(Builder::new());
    let works: Vec<&Work> = [&UNTRACED, &BARE_RING].into_iter().chain(setup.works()).collect();
    let (mut close, mut added) = (vec![Vec::new(); works.len()], vec![Vec::new(); works.len()]);
    for _ in 0..ROUNDS {
        works.iter().zip(&mut close).for_each(|(work, rounds)| rounds.push(back_to_back(work)));
    }
    for _ in 0..ROUNDS {
        // The pauses are most of such a round, so each round is compared with the two untraced rounds around it.
        let mut before = apart(&UNTRACED);
        for (work, rounds) in works.iter().zip(&mut added) {
            let (traced, after) = (apart(work), apart(&UNTRACED));
            rounds.push(traced - f64::midpoint(std::mem::replace(&mut before, after), after));
        }
    }
    child::check_records(setup.records() * ROUNDS * (CALLS + CALLS_APART));
    let figures = close.into_iter().zip(added).map(|(close, added)| vec![best(close), median(added)]);
    works.iter().map(|work| work.name.to_owned()).zip(figures).collect()
}

/// A round of two threads counts as its slower thread's time.
pub fn measure_two_threads() -> Figures {
    Setup::Subscriber.install(Builder::new());
    let barrier = Barrier::new(2);
    let together = || {
        barrier.wait();
        // Both threads are running from before the middle round until after it.
        let time = [(); 3].map(|()| back_to_back(&CALL))[1];
        barrier.wait();
        time
    };
    let (own, other): (Vec<(f64, f64)>, Vec<f64>) = std::thread::scope(|threads| {
        let other = threads.spawn(|| (0..ROUNDS).map(|_| together()).collect());
        ((0..ROUNDS).map(|_| (back_to_back(&CALL), together())).collect(), other.join().expect("the thread ends"))
    });
    let alone = best(own.iter().map(|round| round.0));
    let both = best(own.iter().zip(other).map(|(own, other)| own.1.max(other)));
    Figures::from([(CALL.name.to_owned(), vec![both / alone])])
}

fn back_to_back(work: &Work) -> f64 {
    let function = black_box(work.back_to_back);
    nanoseconds_each(CALLS, |number| function.call(number))
}

fn apart(work: &Work) -> f64 {
    let function = black_box(work.with_pause);
    nanoseconds_each(CALLS_APART, |number| {
        clock::uncounted_pause();
        function.call(number);
    })
}

#[inline(always)]
pub fn nanoseconds_each(calls: u64, call: impl FnMut(u64)) -> f64 {
    let start = Instant::now();
    (0..calls).for_each(call);
    start.elapsed().as_secs_f64() * 1e9 / calls as f64
}

pub fn best(rounds: impl IntoIterator<Item = f64>) -> f64 {
    rounds.into_iter().fold(f64::INFINITY, f64::min)
}

fn median(mut rounds: Vec<f64>) -> f64 {
    rounds.sort_by(f64::total_cmp);
    rounds[rounds.len() / 2]
}
