//! What a fatal signal's dump of full rings adds to a process's death.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::measure::{self, Target, call, report};

const PROCESSES: usize = 9;

pub fn run() {
    if std::env::var_os("BENCH_CHILD").is_some() {
        aftertrace::try_init().expect("recording starts");
        (0..4_000_000).for_each(|n| _ = call(n));
        println!("full");
        std::io::stdin().read_line(&mut String::new()).expect("the parent says when");
        std::process::abort();
    }
    // On disk, as a real program's dumps are.
    let dumps = tempfile::tempdir().expect("a temporary folder");
    let death = |_| {
        let mut command = Command::new(std::env::current_exe().expect("the benchmark has a path"));
        command.env("BENCH_CHILD", "1").env("AFTERTRACE_DIR", dumps.path()).stderr(Stdio::null());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the child starts");
        BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut String::new()).expect("it is ready");
        let start = Instant::now();
        child.stdin.take().expect("it is piped").write_all(b"\n").expect("it listens");
        child.wait().expect("it ends");
        start.elapsed().as_secs_f64() * 1e3
    };
    let mut times: Vec<f64> = (0..PROCESSES).map(death).collect();
    times.sort_by(f64::total_cmp);
    let saved: Vec<_> =
        dumps.path().read_dir().expect("the folder is there").flatten().map(|entry| entry.path()).collect();
    assert_eq!(saved.len(), PROCESSES, "each child left a dump");
    let (kept, overwritten) = measure::count_records(&saved[0]);
    assert!(overwritten > 0 && kept + overwritten == 8_000_000, "the rings were full, and all of them was saved");
    report("from abort to exit, median of 9", times[PROCESSES / 2], "ms", Target::AtMost(100.0));
    report("from abort to exit, slowest", times[PROCESSES - 1], "ms", None);
}
