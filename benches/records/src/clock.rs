//! The processor's counter, and a pause of a few microseconds.

use std::hint::black_box;

/// Each step takes about four cycles, so a pause is well over 4,096 ticks on any processor.
const PAUSE_STEPS: u32 = 2500;

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn counter() -> u64 {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_nanos() as u64
}

/// Waits until the earlier instructions have finished, so that their cost cannot hide behind the later ones.
#[inline(always)]
pub fn barrier() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

/// Stands for the program's own work. Callgrind is told by this name not to count it.
#[inline(never)]
#[unsafe(no_mangle)]
pub fn uncounted_pause() {
    barrier();
    black_box((0..PAUSE_STEPS).fold(black_box(3u64), |number, _| number.wrapping_mul(number) ^ 5));
    barrier();
}
