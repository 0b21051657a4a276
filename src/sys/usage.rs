//! What the process and its threads have used.

/// The totals of all threads, ended ones too.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) cpu_ns: u64,
    pub(crate) minor_faults: u64,
    pub(crate) major_faults: u64,
}

pub(crate) fn of_process() -> Option<Usage> {
    // SAFETY: it is plain data.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to an `rusage` of ours.
    (unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) } == 0).then_some(())?;
    let nanoseconds = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    let cpu_ns = nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
    Some(Usage { cpu_ns, minor_faults: usage.ru_minflt as u64, major_faults: usage.ru_majflt as u64 })
}

/// How long a thread of this process has run, or `None` if it has ended.
pub(crate) fn thread_cpu_ns(tid: u64) -> Option<u64> {
    // This is how the kernel numbers the scheduler's clock of a thread. `pthread_getcpuclockid` does the same.
    let clock = !(tid as libc::clockid_t) << 3 | 6;
    // SAFETY: it is plain data.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a `timespec` of ours.
    (unsafe { libc::clock_gettime(clock, &raw mut time) } == 0).then_some(())?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// How many processors the main thread may run on.
pub(crate) fn cores() -> Option<u64> {
    // SAFETY: it is plain data.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to a set of ours, of that size.
    let is_known = unsafe { libc::sched_getaffinity(std::process::id() as i32, size_of_val(&set), &raw mut set) } == 0;
    // SAFETY: it only reads the set.
    is_known.then(|| unsafe { libc::CPU_COUNT(&set) } as u64)
}

pub(crate) fn page_bytes() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
