//! Memory records in real processes, all of which have the recording allocator.

mod allocator;
mod annotations;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod hooks;
#[path = "../support/subjects.rs"]
mod subjects;
#[path = "../support/traces.rs"]
mod traces;

use aftertrace::memory::Alloc;
use aftertrace::trace::{Kind, Origin, Region};
use subjects::Sandbox;
use traces::Trace;

#[global_allocator]
static ALLOCATOR: Alloc = Alloc::new(std::alloc::System);

fn main() {
    let modules = [
        (allocator::SUBJECTS, allocator::TESTS),
        (annotations::SUBJECTS, annotations::TESTS),
        #[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
        (hooks::SUBJECTS, hooks::TESTS),
    ];
    subjects::main(&modules.map(|module| module.0), &modules.map(|module| module.1), &[]);
}

/// Runs a subject, which must say nothing, and reads what it streamed to `file`.
fn streamed(subject: &str, file: &str) -> Trace {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run_well(subject, &[("AFTERTRACE_OUT", file), ("AFTERTRACE_WHEN_FULL", "wait")]), "");
    sandbox.trace(file)
}

fn regions(trace: &Trace, origin: Origin) -> Vec<Region> {
    let region = |kind| if let Kind::Annotate(region) = kind { Some(region) } else { None };
    trace.records.iter().filter_map(|record| region(record.kind)).filter(|region| region.origin == origin).collect()
}

fn losses(trace: &Trace) -> Vec<String> {
    trace.lines().into_iter().filter(|line| line.starts_with("lost")).collect()
}
