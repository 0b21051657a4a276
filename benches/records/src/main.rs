//! What each kind of record costs. It is a crate of its own, built without LTO, as users' programs are.
//!
//! ```sh
//! cargo run --release -p aftertrace-bench                           # every table
//! cargo run --release -p aftertrace-bench -- times                  # one of: times, tails, streams, waits, instructions
//! cargo run --release -p aftertrace-bench -- instructions --check   # fails if a count has risen by over 5%
//! cargo run --release -p aftertrace-bench -- instructions --record  # stores this compiler's counts
//! ```

mod bare_ring;
mod child;
mod clock;
mod instructions;
mod streams;
mod tails;
mod times;
mod waits;
mod work;

use std::process::ExitCode;

use instructions::Recorded;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            times::print();
            tails::print();
            streams::print();
            waits::print();
            return instructions::print(Recorded::Show);
        }
        ["times"] => times::print(),
        ["tails"] => tails::print(),
        ["streams"] => streams::print(),
        ["waits"] => waits::print(),
        ["instructions"] => return instructions::print(Recorded::Show),
        ["instructions", "--check"] => return instructions::print(Recorded::Check),
        ["instructions", "--record"] => return instructions::print(Recorded::Replace),
        [child::FLAG, "times", setup] => child::answer(times::measure(work::Setup::named(setup))),
        [child::FLAG, "two-threads", _] => child::answer(times::measure_two_threads()),
        [child::FLAG, "tails", setup] => child::answer(tails::measure(work::Setup::named(setup))),
        [child::FLAG, "streams", work] => child::answer(streams::measure(work::named(work))),
        [child::FLAG, "waits", wakes] => child::answer(waits::measure(wakes == "on")),
        [child::FLAG, "instructions", setup] => instructions::run_counted(work::Setup::named(setup)),
        _ => {
            eprintln!("usage: aftertrace-bench [times | tails | streams | waits | instructions [--check | --record]]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
