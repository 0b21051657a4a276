//! How long `init` takes.

use std::process::Command;
use std::time::Instant;

use crate::measure::{Target, report};

const PROCESSES: usize = 41;

pub fn run() {
    if std::env::var_os("BENCH_CHILD").is_some() {
        let start = Instant::now();
        aftertrace::try_init().expect("recording starts");
        return println!("{}", start.elapsed().as_secs_f64() * 1e3);
    }
    let child = |_| {
        let output = Command::new(std::env::current_exe().ok()?).env("BENCH_CHILD", "1").output().ok()?;
        String::from_utf8(output.stdout).ok()?.trim().parse().ok()
    };
    let mut times: Vec<f64> = (0..PROCESSES).map(child).collect::<Option<_>>().expect("each child gives its time");
    times.sort_by(f64::total_cmp);
    report("init, median of 41 processes", times[PROCESSES / 2], "ms", Target::AtMost(5.0));
    report("init, slowest", times[PROCESSES - 1], "ms", None);
}
