//! How long single calls take, which shows the cost of moving to a new chunk.

use std::hint::black_box;
use std::time::Instant;

use aftertrace::Builder;

use crate::child::{self, Figures};
use crate::clock;
use crate::work::{ARGUMENTS, BARE_RING, CALL, SPAN, Setup, UNTRACED, Work};

const WORKS: [Work; 5] = [UNTRACED, BARE_RING, CALL, ARGUMENTS, SPAN];
/// Enough to wrap the rings, so that the chunks that follow are reused ones.
const WARM_UP: u64 = 3_000_000;
const CALLS: u64 = 2_000_000;
const QUANTILES: [f64; 4] = [0.5, 0.99, 0.999, 0.9999];

pub fn print() {
    let figures = child::ask("tails", Setup::Subscriber.name());
    println!("\n{:<42} {:>7} {:>7} {:>7} {:>7}", "One call with its timing, ns", "median", "p99", "p99.9", "p99.99");
    for work in WORKS {
        let columns: String = figures[work.name].iter().map(|figure| format!(" {figure:>7.0}")).collect();
        println!("{:<42}{columns}", work.name);
    }
}

pub fn measure(setup: Setup) -> Figures {
    setup.install(Builder::new());
    let figures = WORKS.iter().map(|work| (work.name.to_owned(), quantiles(work))).collect();
    child::check_records(WORKS.iter().map(|work| work.records * (WARM_UP + CALLS)).sum());
    figures
}

fn quantiles(work: &Work) -> Vec<f64> {
    let (function, mut ticks) = (black_box(work.back_to_back), vec![u32::MAX; CALLS as usize]);
    (0..WARM_UP).for_each(|number| function.call(number));
    let (start, first_tick) = (Instant::now(), clock::counter());
    for (number, took) in (0..).zip(&mut ticks) {
        let before = clock::counter();
        function.call(number);
        clock::barrier();
        *took = u32::try_from(clock::counter().wrapping_sub(before)).unwrap_or(u32::MAX);
    }
    let tick_ns = start.elapsed().as_secs_f64() * 1e9 / (clock::counter() - first_tick) as f64;
    ticks.sort_unstable();
    QUANTILES.map(|quantile| f64::from(ticks[(quantile * CALLS as f64) as usize]) * tick_ns).to_vec()
}
