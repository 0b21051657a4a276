//! Who does which work.

use peers::job::Mode::{self, Ring, Stream};
use peers::job::Work::{self, Arguments, Call, Span};
use peers::job::{Job, Trial};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Ours,
    Peer,
    /// Records nothing.
    Floor,
}

/// One row of the table.
#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    /// The program in `src/bin`.
    pub program: &'static str,
    pub variant: &'static str,
    pub mode: Mode,
    pub work: Work,
}

type Contender = (&'static str, &'static str, &'static str, &'static [Mode], &'static [Work]);

const CONTENDERS: &[Contender] = &[
    ("aftertrace", "ours", "", &[Ring], &[Call, Arguments, Span]),
    ("aftertrace, layer", "ours", "layer", &[Ring], &[Span]),
    ("aftertrace, overwrite", "ours", "", &[Stream], &[Call, Arguments, Span]),
    ("aftertrace, wait", "ours", "wait", &[Stream], &[Call, Arguments, Span]),
    ("sparkles", "sparkles", "", &[Stream], &[Call]),
    ("fastrace", "fastrace", "", &[Stream], &[Call, Arguments, Span]),
    ("backbeat", "backbeat", "", &[Ring], &[Call, Arguments]),
    ("puffin", "puffin", "", &[Ring], &[Call, Arguments]),
    ("XRay FDR", "xray", "", &[Ring], &[Call, Arguments]),
    ("dial9, one event", "dial9", "event", &[Ring, Stream], &[Call, Arguments]),
    ("dial9", "dial9", "", &[Ring, Stream], &[Call, Arguments, Span]),
    ("tracing-tape", "tape", "", &[Stream], &[Span]),
    ("tracing-chrome", "chrome", "", &[Stream], &[Span]),
    ("no tracer", "nothing", "", &[Ring], &[Call]),
    ("Registry alone", "nothing", "", &[Ring], &[Span]),
];

/// Every row, in the table's order.
pub fn entries() -> Vec<Entry> {
    let groups = [Ring, Stream].into_iter().flat_map(|mode| [Call, Arguments, Span].map(|work| (mode, work)));
    groups
        .flat_map(|(mode, work)| {
            let able =
                CONTENDERS.iter().filter(move |(.., modes, works)| modes.contains(&mode) && works.contains(&work));
            able.map(move |&(name, program, variant, ..)| Entry { name, program, variant, mode, work })
        })
        .collect()
}

impl Entry {
    /// As in `ours-stream-call-wait`.
    pub fn id(&self) -> String {
        let id = format!("{}-{:?}-{:?}-{}", self.program, self.mode, self.work, self.variant);
        id.trim_end_matches('-').to_lowercase()
    }

    pub fn side(&self) -> Side {
        match self.program {
            "ours" => Side::Ours,
            "nothing" => Side::Floor,
            _ => Side::Peer,
        }
    }

    /// The heading of the rows that it is compared with.
    pub fn group(&self) -> String {
        let work = match self.work {
            Call => "a call",
            Arguments => "a call with arguments",
            Span => "a tracing span",
        };
        format!("{}: {work}", if self.mode == Ring { "Rings" } else { "Streams" })
    }

    pub fn trials(&self) -> &'static [Trial] {
        let all = &[Trial::OneThread, Trial::TwoThreads, Trial::Singles, Trial::Short];
        if self.mode == Ring { all } else { &all[..3] }
    }

    pub fn job(&self, trial: Trial) -> Job {
        Job { mode: self.mode, work: self.work, trial, variant: self.variant.to_owned() }
    }
}
