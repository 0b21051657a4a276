//! Which hooks the compiler adds, and how `run` tells its compiler wrapper.

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum HookKind {
    /// Entries and exits of functions
    Calls,
    /// Reads and writes
    Memory,
}

/// Which hooks the compiler adds: at least one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HookSet {
    pub calls: bool,
    pub memory: bool,
}

impl HookSet {
    pub fn name(self) -> &'static str {
        match (self.calls, self.memory) {
            (true, true) => "calls-memory",
            (true, false) => "calls",
            (false, _) => "memory",
        }
    }

    /// The wrapper's name encodes which hooks it adds, because Cargo rebuilds when the name changes, but not when an
    /// environment variable does.
    pub fn wrapper_name(self) -> String {
        format!("aftertrace-{}-rustc-{}", env!("CARGO_PKG_VERSION"), self.name())
    }

    pub fn of_wrapper(name: &str) -> Option<HookSet> {
        let all = [(true, true), (true, false), (false, true)].map(|(calls, memory)| HookSet { calls, memory });
        all.into_iter().find(|wanted| wanted.wrapper_name() == name)
    }

    /// The flags that run LLVM's ThreadSanitizer pass, after the optimiser.
    pub fn flags<'a>(self) -> impl Iterator<Item = &'a str> {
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
