//! What processes have used, as the kernel counts it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// User and system time of all threads.
    pub cpu_ns: f64,
    /// Resident memory at its highest, shared mappings included.
    pub peak_mib: f64,
}

pub fn of_this_process() -> Usage {
    // `getrusage` would count the parent's memory from before `exec`.
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("the status has a peak");
    let kib: f64 = line.trim_end_matches("kB").trim().parse().expect("the peak is a number");
    Usage { cpu_ns: cpu_ns(libc::RUSAGE_SELF), peak_mib: kib / 1024.0 }
}

/// The CPU time of the children that have been waited for.
pub fn children_cpu_ns() -> f64 {
    cpu_ns(libc::RUSAGE_CHILDREN)
}

fn cpu_ns(who: libc::c_int) -> f64 {
    // SAFETY: an `rusage` is plain integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to an `rusage` of ours.
    unsafe { libc::getrusage(who, &raw mut usage) };
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 * 1e9 + time.tv_usec as f64 * 1e3).sum()
}
