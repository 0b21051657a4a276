//! One thread records flat out to a file, with `overwrite`: how much of that the writer thread saves.

use std::hint::black_box;
use std::time::Instant;

use aftertrace::{Builder, WhenFull};

use crate::child::{self, Figures};
use crate::work::{ARGUMENTS, CALL, SPAN, Setup, Work};

/// The rings wrap at least ten times.
const CALLS: u64 = 20_000_000;
/// So few calls do not wrap the rings, so the size of their dump is what they take there.
const CALLS_IN_DUMP: u64 = 100_000;

pub fn print() {
    println!("\n{:<42} {:>7} {:>7} {:>14} {:>14}", "Streamed flat out", "kept", "ns", "bytes in file", "bytes in ring");
    for work in [CALL, ARGUMENTS, SPAN] {
        let figures = child::ask("streams", work.name);
        let [kept, ns, in_file, in_ring] = figures[work.name][..] else { unreachable!("`measure` gives four figures") };
        println!("{:<42} {kept:>6.1}% {ns:>7.1} {in_file:>14.1} {in_ring:>14.1}", work.name);
    }
}

pub fn measure(work: &Work) -> Figures {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("stream.aftertrace");
    Setup::Subscriber.install(Builder::new().output(&path).when_full(WhenFull::Overwrite));
    let function = black_box(work.back_to_back);
    (0..CALLS_IN_DUMP).for_each(|number| function.call(number));
    let dump = aftertrace::dump("size").expect("the dump is written").expect("recording has started");
    let dump = dump.metadata().expect("the dump exists").len();
    let start = Instant::now();
    (CALLS_IN_DUMP..CALLS).for_each(|number| function.call(number));
    let nanoseconds = start.elapsed().as_secs_f64() * 1e9 / (CALLS - CALLS_IN_DUMP) as f64;
    aftertrace::flush().expect("the output takes everything");
    let (total, (_, lost)) = (work.records * CALLS, child::count_records(&path));
    let kept = (total - lost) as f64 / total as f64;
    let in_file = path.metadata().expect("the file exists").len() as f64 / (kept * CALLS as f64);
    // Rounding down keeps a small loss from showing as 100%.
    let figures = vec![(kept * 1000.0).floor() / 10.0, nanoseconds, in_file, dump as f64 / CALLS_IN_DUMP as f64];
    Figures::from([(work.name.to_owned(), figures)])
}
