//! A small shop with a switch for each fault that `aftertrace why` can name. `docs/findings.md` goes through some.
//!
//! ```sh
//! cargo run --example incidents             # lists the scenarios
//! cargo run --example incidents long-hold   # runs one until it is killed
//! ```

mod scenarios;

fn main() {
    match std::env::args().nth(1).as_deref().and_then(scenarios::named) {
        Some(scenario) => scenarios::run(scenario, || println!("running as process {}", std::process::id())),
        None => scenarios::ALL.iter().for_each(|(name, _)| println!("{name}")),
    }
}
