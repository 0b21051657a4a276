//! The writer thread and its outputs.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use aftertrace::trace::Cause;
use aftertrace::{Builder, event};

use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::work::{STEP_RECORDS, Tally, check_steps, lost, make_steps, spawn};

pub const SUBJECTS: &[Named] = named![
    four_steppers,
    exits_early,
    idle,
    slow_output,
    stalled_output,
    failing_output,
    panicking_output,
    short_threads,
];
pub const TESTS: &[Named] = named![
    wait_loses_nothing_through_tiny_rings,
    overwrite_counts_exactly_what_a_slow_output_missed,
    short_threads_are_all_streamed_or_counted,
    process_exit_drains_the_outputs,
    an_idle_threads_records_arrive_without_a_flush_and_then_nothing_does,
    a_stalled_output_neither_hangs_nor_grows_the_program,
    a_failed_output_is_named_once_and_releases_waiting_threads,
    #[cfg(feature = "formats")]
    every_format_streams_at_once,
];
pub const NEED_TOOLS: &[Named] = named![
    #[cfg(feature = "formats")]
    llvm_xray_counts_the_calls_of_four_threads
];

const TINY: (&str, &str) = ("AFTERTRACE_MEMORY", "256KiB");
const WAIT: (&str, &str) = ("AFTERTRACE_WHEN_FULL", "wait");
const OUT: (&str, &str) = ("AFTERTRACE_OUT", "out.aftertrace");
const STEPS: u64 = 5000;

fn four_steppers() {
    aftertrace::init();
    make_steps(4, STEPS);
}

fn wait_loses_nothing_through_tiny_rings() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_well("four_steppers", &[TINY, WAIT, OUT]), "");
    let trace = sandbox.trace("out.aftertrace");
    assert_eq!(check_steps(&trace), [Tally { kept: STEPS * STEP_RECORDS, lost: 0 }; 4]);
    assert!(matches!(trace.catalog.ending.cause, Cause::Exit { status: Some(0) | None }));
    assert_eq!((trace.catalog.damage_count(), sandbox.files("live").len()), (0, 0));
}

/// An output that does something before each write to a file.
struct Hindered<F>(std::fs::File, F);

impl<F: FnMut() -> io::Result<()>> Write for Hindered<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1().and_then(|()| self.0.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn init_hindered(hinder: impl FnMut() -> io::Result<()> + Send + 'static) {
    Builder::new().stream(Hindered(std::fs::File::create("out.aftertrace").unwrap(), hinder)).init();
}

fn slow_output() {
    init_hindered(|| {
        std::thread::sleep(Duration::from_millis(300));
        Ok(())
    });
    make_steps(1, 10 * STEPS);
}

fn overwrite_counts_exactly_what_a_slow_output_missed() {
    let sandbox = Sandbox::new();
    sandbox.run_well("slow_output", &[TINY]);
    let [tally] = check_steps(&sandbox.trace("out.aftertrace"))[..] else { panic!("not one thread") };
    assert!(tally.lost > 0);
    assert_eq!(tally.kept + tally.lost, 10 * STEPS * STEP_RECORDS);
}

fn short_threads() {
    aftertrace::init();
    (0..2000u64).for_each(|n| spawn("short", move || event!("short", n)).join().unwrap());
}

fn short_threads_are_all_streamed_or_counted() {
    for when_full in ["overwrite", "wait"] {
        let sandbox = Sandbox::new();
        sandbox.run_well("short_threads", &[TINY, OUT, ("AFTERTRACE_WHEN_FULL", when_full)]);
        let trace = sandbox.trace("out.aftertrace");
        let kept = trace.lines().iter().filter(|line| line.starts_with("event short")).count() as u64;
        assert_eq!(kept + lost(&trace, None), 2000);
        assert!(when_full == "overwrite" || kept == 2000);
    }
}

fn exits_early() {
    aftertrace::init();
    spawn("worker", || {
        let _scope = aftertrace::scope!("never ends");
        event!("last words");
        std::process::exit(0)
    });
    stay()
}

fn process_exit_drains_the_outputs() {
    let sandbox = Sandbox::new();
    sandbox.run_well("exits_early", &[OUT]);
    assert_eq!(sandbox.trace("out.aftertrace").lines(), ["enter never ends", "event last words"]);
}

fn idle() {
    aftertrace::init();
    for n in 0..3u64 {
        event!("idle", n);
        std::thread::sleep(Duration::from_millis(120));
    }
    say_ready();
    stay()
}

fn an_idle_threads_records_arrive_without_a_flush_and_then_nothing_does() {
    let sandbox = Sandbox::new();
    let _subject = sandbox.start("idle", &[OUT]);
    let size = || sandbox.path("out.aftertrace").metadata().unwrap().len();
    let is_still = || {
        let before = size();
        std::thread::sleep(Duration::from_millis(400));
        size() == before
    };
    let start = Instant::now();
    while !is_still() || size() == 0 || sandbox.trace("out.aftertrace").lines().len() < 3 {
        assert!(start.elapsed() < Duration::from_secs(60), "the file never settled");
    }
    assert_eq!(sandbox.trace("out.aftertrace").lines(), ["event idle(n=0)", "event idle(n=1)", "event idle(n=2)"]);
}

fn stalled_output() {
    init_hindered(|| stay());
    make_steps(1, STEPS);
    #[cfg(target_os = "linux")]
    {
        let before = crate::work::resident_kib();
        make_steps(1, 40 * STEPS);
        assert!(crate::work::resident_kib() < before + 2048);
    }
    assert_eq!(aftertrace::flush().unwrap_err().to_string(), "an output is stalled");
}

fn a_stalled_output_neither_hangs_nor_grows_the_program() {
    for when_full in ["overwrite", "wait"] {
        let stderr = Sandbox::new().run_well("stalled_output", &[TINY, ("AFTERTRACE_WHEN_FULL", when_full)]);
        assert_eq!(stderr, "aftertrace: an output is stalled; it lacks the last records\n");
    }
}

fn failing_output() {
    init_hindered(|| Err(io::Error::other("the disk is full")));
    make_steps(2, STEPS);
    assert!(aftertrace::flush().unwrap_err().to_string().contains("the disk is full"));
}

fn panicking_output() {
    init_hindered(|| std::panic::resume_unwind(Box::new(())));
    make_steps(2, STEPS);
    assert!(aftertrace::flush().unwrap_err().to_string().contains("an output panicked"));
}

fn a_failed_output_is_named_once_and_releases_waiting_threads() {
    let stderr = Sandbox::new().run_well("failing_output", &[TINY, WAIT]);
    assert_eq!(stderr, "aftertrace: cannot write the builder's output: the disk is full; it gets no more records\n");
    Sandbox::new().run_well("panicking_output", &[TINY, WAIT]);
}

#[cfg(feature = "formats")]
fn every_format_streams_at_once() {
    let sandbox = Sandbox::new();
    let outputs = "a.aftertrace, a.xray,xray-v1=b.xray,a.heph,a.ctf,a.trace,a.cacheray,a.pftrace,a.json";
    assert_eq!(sandbox.run_well("four_steppers", &[TINY, WAIT, ("AFTERTRACE_OUT", outputs)]), "");
    for name in ["a.aftertrace", "a.xray", "b.xray", "a.ctf", "a.trace"] {
        assert_eq!(check_steps(&sandbox.trace(name)), [Tally { kept: STEPS * STEP_RECORDS, lost: 0 }; 4], "{name}");
    }
    let leaves = sandbox
        .trace("a.heph")
        .lines()
        .iter()
        .filter(|line| line.starts_with("begin") && line.ends_with("leaf"))
        .count();
    assert_eq!(leaves as u64, 4 * STEPS);
    let chrome: serde_json::Value = serde_json::from_slice(&std::fs::read(sandbox.path("a.json")).unwrap()).unwrap();
    let events = chrome.as_array().or(chrome["traceEvents"].as_array()).unwrap();
    assert_eq!(events.iter().filter(|event| event["name"] == "stepped").count() as u64, 4 * STEPS);
}

#[cfg(feature = "formats")]
fn llvm_xray_counts_the_calls_of_four_threads() {
    let sandbox = Sandbox::new();
    sandbox.run_well("four_steppers", &[TINY, WAIT, ("AFTERTRACE_OUT", "a.xray")]);
    for tool in ["llvm-xray-14", "llvm-xray-19"] {
        let output =
            sandbox.command(tool).args(["account", "--instr_map=a.xray.names", "a.xray"]).output().expect(tool);
        let report = String::from_utf8_lossy(&output.stdout);
        let count =
            |name| report.lines().find(|line| line.trim_end().ends_with(name))?.split_whitespace().nth(1)?.parse().ok();
        assert_eq!([" processes::work::step", " processes::work::leaf"].map(count), [Some(4 * STEPS); 2], "{output:?}");
    }
}
