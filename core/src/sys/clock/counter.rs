//! The processor's counter, and whether it can be trusted.

use crate::wire::Ticks;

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

#[cfg(target_arch = "x86_64")]
pub(super) fn is_trusted() -> bool {
    const POWER_LEAF: u32 = 0x8000_0007;
    #[allow(unused_unsafe, reason = "the function is safe from Rust 1.94 on")]
    // SAFETY: every x86-64 processor has the instruction, and answers for any leaf.
    let leaf = |number| unsafe { std::arch::x86_64::__cpuid(number) };
    let is_invariant = leaf(0x8000_0000).eax >= POWER_LEAF && leaf(POWER_LEAF).edx & 1 << 8 != 0;
    let sources = |which| std::fs::read_to_string(format!("/sys/devices/system/clocksource/clocksource0/{which}")).ok();
    is_tsc_trusted(is_invariant, sources("current_clocksource").as_deref(), || sources("available_clocksource"))
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn is_trusted() -> bool {
    cfg!(target_arch = "aarch64")
}

/// The kernel's word counts for more than the processor's. A hypervisor may hide that the counter is invariant, and the
/// kernel withdraws a counter that it has seen drift or differ between processors from its available clock sources.
#[cfg(any(target_arch = "x86_64", test))]
fn is_tsc_trusted(is_invariant: bool, current: Option<&str>, available: impl FnOnce() -> Option<String>) -> bool {
    let has_tsc = |sources: &str| sources.split_whitespace().any(|source| source == "tsc");
    current.is_some_and(has_tsc) || is_invariant && available().is_none_or(|sources| has_tsc(&sources))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_that_the_kernel_has_rejected_is_not_trusted() {
        let trusted = |is_invariant, current, available: Option<&str>| {
            is_tsc_trusted(is_invariant, current, || available.map(str::to_owned))
        };
        assert!(trusted(false, Some("tsc\n"), Some("tsc hpet \n")));
        assert!(trusted(true, Some("kvm-clock\n"), Some("kvm-clock tsc acpi_pm \n")));
        assert!(trusted(true, None, None));
        assert!(!trusted(true, Some("hpet\n"), Some("hpet acpi_pm \n")));
        assert!(!trusted(true, Some("hyperv_clocksource_tsc_page\n"), Some("hyperv_clocksource_tsc_page \n")));
        assert!(!trusted(false, Some("kvm-clock\n"), Some("kvm-clock tsc \n")));
        assert!(!trusted(false, None, None));
    }
}
