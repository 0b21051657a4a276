//! Vitals, gauges and native stacks of real processes, and what the `aftertrace` command makes of them.

#[cfg(target_os = "linux")]
mod blocked;
#[cfg(target_os = "linux")]
mod failing;
#[cfg(target_os = "linux")]
mod release;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "these tests use a part")]
#[path = "../endings/seccomp.rs"]
mod seccomp;
#[path = "../support/subjects.rs"]
mod subjects;
#[cfg(target_os = "linux")]
mod support;
#[path = "../support/traces.rs"]
mod traces;
#[cfg(target_os = "linux")]
mod vitals;

fn main() {
    #[cfg(target_os = "linux")]
    subjects::main(
        &[blocked::SUBJECTS, failing::SUBJECTS, vitals::SUBJECTS],
        &[blocked::TESTS, failing::TESTS, vitals::TESTS],
        &[blocked::NEED_ROOT, release::NEED_TOOLS],
    );
}
