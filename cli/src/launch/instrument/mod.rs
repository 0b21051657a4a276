//! `run --instrument`: building a workspace with the compiler's hooks, and naming what they recorded.

mod build;
mod naming;
mod session;
mod symbols;
mod toolchain;
mod wrapper;

pub use session::Instrumented;
pub use wrapper::as_compiler;

/// The variable that hands the user's own `RUSTC_WORKSPACE_WRAPPER` on to ours.
const INNER_WRAPPER: &str = "AFTERTRACE_INNER_WRAPPER";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum HookKind {
    /// Entries and exits of functions
    Calls,
    /// Reads and writes
    Memory,
}

/// Which hooks the compiler adds: at least one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct HookSet {
    calls: bool,
    memory: bool,
}

impl HookSet {
    fn name(self) -> &'static str {
        match (self.calls, self.memory) {
            (true, true) => "calls-memory",
            (true, false) => "calls",
            (false, _) => "memory",
        }
    }

    /// The wrapper's name encodes which hooks it adds, because Cargo rebuilds when the name changes, but not when an
    /// environment variable does.
    fn wrapper_name(self) -> String {
        format!("aftertrace-{}-rustc-{}", env!("CARGO_PKG_VERSION"), self.name())
    }

    fn of_wrapper(name: &str) -> Option<HookSet> {
        let all = [(true, true), (true, false), (false, true)].map(|(calls, memory)| HookSet { calls, memory });
        all.into_iter().find(|wanted| wanted.wrapper_name() == name)
    }

    /// The flags that run LLVM's ThreadSanitizer pass, after the optimiser.
    fn flags<'a>(self) -> impl Iterator<Item = &'a str> {
        let flags = [
            (true, "-Cpasses=forceattrs tsan-module function(tsan)"),
            (true, "-Cllvm-args=-force-attribute=sanitize_thread"),
            (!self.calls, "-Cllvm-args=-tsan-instrument-func-entry-exit=false"),
            // A race detector may skip the read in `x += 1`, but a count of accesses needs it.
            (self.memory, "-Cllvm-args=-tsan-instrument-read-before-write"),
            (!self.memory, "-Cllvm-args=-tsan-instrument-memory-accesses=false"),
            (!self.memory, "-Cllvm-args=-tsan-instrument-atomics=false"),
            (!self.memory, "-Cllvm-args=-tsan-instrument-memintrinsics=false"),
        ];
        flags.into_iter().filter_map(|(needed, flag)| needed.then_some(flag))
    }
}
