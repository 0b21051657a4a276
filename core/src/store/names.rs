//! The names of live files and dumps, which tell whose they are and why without being opened.
//!
//! A live file is `PROGRAM-PID-START.live`, and a dump `PROGRAM-PID-START-KIND[.N].aftertrace`.

use std::fmt;

use crate::wire::status::cause;
use crate::wire::text;

/// What the names of one process's files start with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stem {
    /// The program's name, with only letters, digits, `-` and `_`.
    pub program: String,
    /// The process, as it knew itself.
    pub pid: u32,
    /// When it began to record.
    pub started_unix_ms: u64,
}

impl Stem {
    /// The stem of a process. `program` is shortened, and loses the characters that a file name should not have.
    pub fn new(program: &str, pid: u32, started_unix_ms: u64) -> Stem {
        let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
        Stem { program: text::prefix(program, 100).chars().map(plain).collect(), pid, started_unix_ms }
    }

    pub(super) fn parse(text: &str) -> Option<Stem> {
        let (rest, started) = text.rsplit_once('-')?;
        let (program, pid) = rest.rsplit_once('-')?;
        Some(Stem::new(program, pid.parse().ok()?, started.parse().ok()?)).filter(|stem| stem.to_string() == text)
    }

    /// The one dump of a process's ending has no number.
    pub fn dump_name(&self, kind: DumpKind, number: Option<u64>) -> String {
        format!("{self}-{}{}.aftertrace", kind.name(), number.map(|number| format!(".{number}")).unwrap_or_default())
    }

    pub(super) fn of_dump(name: &str) -> Option<(Stem, DumpKind)> {
        let (stem, rest) = name.strip_suffix(".aftertrace")?.rsplit_once('-')?;
        let (kind, number) = rest.split_once('.').unwrap_or((rest, "0"));
        number.parse::<u64>().ok()?;
        Some((Stem::parse(stem)?, DumpKind::ALL.into_iter().find(|known| known.name() == kind)?))
    }
}

impl fmt::Display for Stem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.program, self.pid, self.started_unix_ms)
    }
}

/// Why a dump was saved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DumpKind {
    /// A panic ended the process.
    Panic,
    /// A fatal signal or a stack overflow did.
    Crash,
    /// It ended with no chance to say why.
    Killed,
    /// It exited, or shut the recording down.
    Exit,
    /// A panic that it outlived.
    Caught,
    /// A slow call.
    Slow,
    /// A stuck call.
    Stuck,
    /// Someone asked.
    Requested,
}

impl DumpKind {
    const ALL: [DumpKind; 8] = {
        use DumpKind::*;
        [Panic, Crash, Killed, Exit, Caught, Slow, Stuck, Requested]
    };

    /// The word in a dump's name.
    pub fn name(self) -> &'static str {
        match self {
            DumpKind::Panic => "panic",
            DumpKind::Crash => "crash",
            DumpKind::Killed => "killed",
            DumpKind::Exit => "exit",
            DumpKind::Caught => "caught",
            DumpKind::Slow => "slow",
            DumpKind::Stuck => "stuck",
            DumpKind::Requested => "requested",
        }
    }

    /// The kind for a process that ended with this cause's code.
    pub fn of_ending(code: u64) -> DumpKind {
        match code {
            cause::PANIC => DumpKind::Panic,
            cause::SIGNAL | cause::FAULT | cause::STACK_OVERFLOW => DumpKind::Crash,
            cause::EXIT | cause::SHUTDOWN => DumpKind::Exit,
            _ => DumpKind::Killed,
        }
    }

    /// Whether it is of how its process ended.
    pub fn is_ending(self) -> bool {
        self.is_fatal() || matches!(self, DumpKind::Killed | DumpKind::Exit)
    }

    /// Whether it is among the last to go when the disk's cap is reached.
    pub fn is_fatal(self) -> bool {
        matches!(self, DumpKind::Panic | DumpKind::Crash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_we_give_are_taken_for_dumps() {
        let stem = Stem::new("my-shop 2.0", 7, 1700);
        assert_eq!(stem.dump_name(DumpKind::Slow, Some(3)), "my-shop_2_0-7-1700-slow.3.aftertrace");
        for (kind, number) in DumpKind::ALL.into_iter().zip([None, Some(1)].into_iter().cycle()) {
            assert_eq!(Stem::of_dump(&stem.dump_name(kind, number)), Some((stem.clone(), kind)));
        }
        for name in ["shop", "shop-7-1700.0001", "shop-7-1700-slow.keep", "shop-07-1700-slow", ".shop-7-1700-slow"] {
            assert_eq!(Stem::of_dump(&format!("{name}.aftertrace")), None, "{name}");
        }
    }
}
