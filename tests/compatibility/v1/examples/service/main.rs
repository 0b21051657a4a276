//! A tokio and axum service on loopback that sends itself requests, and prints how many it served a second.
//!
//! ```text
//! service [--requests N] [--hang]
//! ```
//!
//! With `--hang`, the first request is never answered, and the program stays until it is killed. Ask it
//! `aftertrace why --pid N`, or kill it and ask `aftertrace why`. Run it with `AFTERTRACE=off` to see what recording costs.

mod load;
mod shop;

use std::time::Instant;

struct Options {
    requests: u64,
    hang: bool,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Options { requests, hang } = parse_options().ok_or("usage: service [--requests N] [--hang]")?;
    aftertrace::init();
    // Without this condition, the run that recording is compared with would still keep count of spans.
    if std::env::var_os("AFTERTRACE").is_none_or(|switch| switch != "off") {
        tracing::subscriber::set_global_default(aftertrace::subscriber())?;
    }

    let (_runtime, address) = load::serve(shop::router())?;
    let mut patient = load::Customer::connect(address)?;
    if hang {
        patient.ask(shop::HANGING_ORDER)?;
    }
    let start = Instant::now();
    load::place_orders(address, 0..requests)?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{requests} requests in {seconds:.2} s: {:.0} a second", requests as f64 / seconds);
    if hang {
        println!("order {} hangs in process {}", shop::HANGING_ORDER, std::process::id());
        loop {
            std::thread::park();
        }
    }
    Ok(())
}

fn parse_options() -> Option<Options> {
    let (mut options, mut words) = (Options { requests: 100_000, hang: false }, std::env::args().skip(1));
    while let Some(word) = words.next() {
        match word.as_str() {
            "--requests" => options.requests = words.next()?.parse().ok()?,
            "--hang" => options.hang = true,
            _ => return None,
        }
    }
    Some(options)
}
