//! The recording's clock: the processor's counter where it can be trusted, else the system's monotonic clock.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::wire::Ticks;
use crate::wire::status::SyncPoint;

/// Set before recording starts, which publishes it.
static USES_COUNTER: AtomicBool = AtomicBool::new(false);

/// About a microsecond or two of the counter: less than it takes to move a thread to another processor.
const MIGRATION_TICKS: u64 = if cfg!(target_arch = "x86_64") { 4096 } else { 256 };

/// The length of a tick, as nanoseconds times 2^32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TickRate(pub u64);

impl TickRate {
    /// The rate of a clock that counts nanoseconds.
    pub const NANOSECONDS: TickRate = TickRate(1 << 32);

    /// The rate at which `ticks` take `nanoseconds`, if there are any ticks.
    pub fn new(nanoseconds: u64, ticks: u64) -> Option<TickRate> {
        (u128::from(nanoseconds) << 32).checked_div(ticks.into()).map(|rate| TickRate(rate as u64))
    }

    /// The average rate between two sync points.
    pub fn between(from: SyncPoint, to: SyncPoint) -> Option<TickRate> {
        TickRate::new(to.monotonic_ns.saturating_sub(from.monotonic_ns), to.ticks.0.saturating_sub(from.ticks.0))
    }

    /// How many nanoseconds `ticks` take.
    #[inline]
    pub fn nanoseconds(self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.0)) >> 32) as u64
    }
}

/// Decides which clock to use.
pub fn choose() {
    USES_COUNTER.store(counter_is_steady(), Relaxed);
}

/// Whether the recording's clock is the processor's counter.
#[inline]
pub fn uses_counter() -> bool {
    USES_COUNTER.load(Relaxed)
}

/// Two readings of [`counter`] that are closer than this are of the recording's clock, and from one processor. It is
/// 0 if the counter is not used.
#[inline]
pub fn window() -> u64 {
    if uses_counter() { MIGRATION_TICKS } else { 0 }
}

/// The processor's counter, or 0 if it has none.
#[inline(always)]
pub fn counter() -> Ticks {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let ticks = unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    let ticks = {
        let ticks: u64;
        // SAFETY: the virtual counter is readable by programs, and reading it touches no memory.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
        ticks
    };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let ticks = 0;
    Ticks(ticks)
}

/// The recording's clock.
#[inline]
pub fn now() -> Ticks {
    if uses_counter() { counter() } else { Ticks(monotonic_ns()) }
}

/// Reads all three clocks. Of a few tries it takes the quickest, which nothing interrupted.
pub fn sync_point() -> SyncPoint {
    let attempt = |_| {
        let (before, monotonic_ns, after) = (now(), monotonic_ns(), now());
        let took = after.0.wrapping_sub(before.0);
        (took, Ticks(before.0.wrapping_add(took / 2)), monotonic_ns)
    };
    let (_, ticks, monotonic_ns) = (0..4).map(attempt).min().unwrap_or_default();
    let unix_ns = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64);
    SyncPoint { ticks, monotonic_ns, unix_ns }
}

/// Nanoseconds that only go forward.
#[cfg(unix)]
pub fn monotonic_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec` of ours.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds that only go forward.
#[cfg(not(unix))]
pub fn monotonic_ns() -> u64 {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Whether the counter has one rate in every power state. A hypervisor may hide that, so the kernel's word counts too.
#[cfg(target_arch = "x86_64")]
fn counter_is_steady() -> bool {
    const POWER_LEAF: u32 = 0x8000_0007;
    #[allow(unused_unsafe, reason = "the function is safe from Rust 1.94 on")]
    // SAFETY: every x86-64 processor has the instruction, and answers for any leaf.
    let leaf = |number| unsafe { std::arch::x86_64::__cpuid(number) };
    let source = || std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    leaf(0x8000_0000).eax >= POWER_LEAF && leaf(POWER_LEAF).edx & 1 << 8 != 0
        || source().is_ok_and(|name| name == b"tsc\n")
}

#[cfg(not(target_arch = "x86_64"))]
fn counter_is_steady() -> bool {
    cfg!(target_arch = "aarch64")
}
