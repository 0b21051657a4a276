//! A hundred million calls, streamed to disk with `wait`.

use std::time::Instant;

use aftertrace::{Builder, WhenFull};

use crate::measure::{self, Target, call, report};

const CALLS: u64 = 100_000_000;

pub fn run() {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("calls.aftertrace");
    let pair_before = measure::pair_ns();
    Builder::new().output(&path).when_full(WhenFull::Wait).try_init().expect("recording starts");
    let (start, before) = (Instant::now(), Usage::now());
    (0..CALLS / 10).for_each(|n| _ = call(n));
    let early = Usage::now();
    (CALLS / 10..CALLS).for_each(|n| _ = call(n));
    aftertrace::flush().expect("the output takes everything");
    let (elapsed, after) = (start.elapsed(), Usage::now());
    let pair = measure::pair_ns().min(pair_before);

    let bytes = path.metadata().expect("the file is there").len();
    report("on disk", bytes as f64 / CALLS as f64, "bytes a call", Target::AtMost(3.0));
    report(
        "whole-process CPU",
        (after.cpu_ns - before.cpu_ns) / CALLS as f64 / pair,
        "pairs a call",
        Target::AtMost(2.6),
    );
    report("elapsed", elapsed.as_secs_f64() * 1e9 / CALLS as f64 / pair, "pairs a call", None);
    report("peak memory after 10 million calls", early.peak_mib, "MiB", None);
    report("peak memory after 100 million calls", after.peak_mib, "MiB", None);

    let before_idling = Usage::now();
    std::thread::sleep(std::time::Duration::from_secs(2));
    report("idle afterwards", (Usage::now().cpu_ns - before_idling.cpu_ns) / 2e7, "% of a processor", None);

    let start = Instant::now();
    let (kept, lost) = measure::count_records(&path);
    report("decoding", kept as f64 / 1e6 / start.elapsed().as_secs_f64(), "million records/s", Target::AtLeast(30.0));
    assert_eq!((kept, lost), (2 * CALLS, 0), "every record is in the file");
    println!("  all {kept} records were read back, and none was lost");
}

/// What the process has used so far.
struct Usage {
    cpu_ns: f64,
    peak_mib: f64,
}

impl Usage {
    #[cfg(target_os = "linux")]
    fn now() -> Usage {
        // SAFETY: an `rusage` is plain integers.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to an `rusage` of ours.
        unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) };
        let nanoseconds = |time: libc::timeval| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3;
        Usage {
            cpu_ns: nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
            peak_mib: usage.ru_maxrss as f64 / 1024.0,
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn now() -> Usage {
        Usage { cpu_ns: f64::NAN, peak_mib: f64::NAN }
    }
}
