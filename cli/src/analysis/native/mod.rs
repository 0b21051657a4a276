//! Native stacks with names: where each thread stood, in traced code or not.

mod matching;
mod runtime;

use std::path::{Path, PathBuf};

use aftertrace_core::trace::observations::{CodeFile, NativeStack, Observations, Occasion, Sighting};
use aftertrace_core::trace::{Catalog, Cause, Nanos, ThreadId};
pub use matching::match_calls;
pub use runtime::{Owner, paths_of};

use crate::symbols::{Found, Function, Lookup, Symbolizer};

/// The same ticks may be converted to slightly different times in different parts of a stream.
const SAME_TIME: Nanos = Nanos(100_000);

/// A function on a native stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeFrame {
    pub function: Function,
    /// The module's path and the address in its file, unless the frame is outside all known code.
    pub place: Option<(String, u64)>,
    pub owner: Owner,
}

impl NativeFrame {
    /// The function's name, or else its place as `libz.so.1+0x1a2b`.
    pub fn label(&self) -> String {
        let place = |(module, offset): &(String, u64)| format!("{}+{offset:#x}", file_name(module));
        let label = self.function.name.clone().or_else(|| self.place.as_ref().map(place));
        label.unwrap_or_else(|| "<no known code>".to_owned())
    }
}

pub fn file_name(path: &str) -> &str {
    Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path)
}

/// Where one thread stood.
#[derive(Clone, Debug)]
pub struct ThreadStack {
    pub sighting: Sighting,
    /// The thread's place in the trace, if it has recorded.
    pub thread: Option<ThreadId>,
    /// The innermost first. It is empty if the stack could not be read or was not kept.
    pub frames: Vec<NativeFrame>,
    /// Before which of the frames some are left out, and how many.
    pub omitted: Option<(usize, u64)>,
    pub is_complete: bool,
}

impl ThreadStack {
    pub fn has_failed(&self) -> bool {
        matches!(self.sighting.occasion, Occasion::Signal | Occasion::Panic)
    }

    /// For how long the thread is known to have been blocked.
    pub fn blocked_for(&self) -> Nanos {
        self.sighting.until.since(self.sighting.since)
    }

    /// Whether the thread is in none of the program's code, as a worker is that has no work.
    pub fn is_idle(&self) -> bool {
        self.is_complete && !self.has_failed() && self.frames.iter().all(|frame| frame.owner != Owner::Program)
    }
}

/// What kept frames from getting their names or lines.
#[derive(Default)]
pub struct SymbolProblems {
    pub modules: Vec<(CodeFile, Found)>,
    /// The modules that gave names, but have no build id to prove that they are the ones that ran.
    pub unverified: Vec<String>,
    /// Files of `--binary` that are no part of the recorded program.
    pub unused_binaries: Vec<PathBuf>,
}

/// Gives names to the stacks of one recording.
pub struct StackNamer<'a> {
    catalog: &'a Catalog,
    symbolizer: Symbolizer<'a>,
    /// The modules in which a frame has got no name.
    nameless: Vec<&'a CodeFile>,
}

impl<'a> StackNamer<'a> {
    pub fn new(catalog: &'a Catalog, binaries: &'a [PathBuf]) -> StackNamer<'a> {
        let running_pid = (catalog.ending.cause == Cause::Running).then_some(catalog.process.pid);
        let symbolizer = Symbolizer::new(&catalog.observations.modules, Lookup { binaries, running_pid });
        StackNamer { catalog, symbolizer, nameless: Vec::new() }
    }

    pub fn name(&mut self, sighting: &Sighting) -> ThreadStack {
        let (observations, none) = (&self.catalog.observations, NativeStack::default());
        let stack = observations.stack_of(sighting).unwrap_or(&none);
        let (mut frames, mut omitted) = (Vec::new(), None);
        for (index, &address) in stack.frames.iter().enumerate() {
            if index == NativeStack::INNER_FRAMES && stack.omitted > 0 {
                omitted = Some((frames.len(), stack.omitted));
            }
            let module = address.and_then(|address| observations.modules.get(&address.module));
            let place = module.zip(address).map(|(module, address)| (module.path.clone(), address.offset));
            let functions =
                address.map_or_else(|| vec![Function::default()], |it| self.symbolizer.functions(it).to_vec());
            for function in functions {
                let owner = Owner::of(&function, module.map_or("", |module| file_name(&module.path)));
                if function.name.is_none() && owner == Owner::Program {
                    self.nameless.extend(module.filter(|module| !self.nameless.contains(module)));
                }
                frames.push(NativeFrame { function, place: place.clone(), owner });
            }
        }
        runtime::mark_entry_point(&mut frames);
        let thread = thread_with_tid(self.catalog, sighting.tid);
        ThreadStack { sighting: sighting.clone(), thread, frames, omitted, is_complete: stack.is_complete }
    }

    pub fn problems(self) -> SymbolProblems {
        let modules = self.symbolizer.findings().filter(|(module, _)| self.nameless.contains(module));
        let is_unverified = |(module, found): &(&CodeFile, &Found)| {
            module.build_id.is_empty() && matches!(found, Found::Symbols { .. })
        };
        SymbolProblems {
            unverified: self
                .symbolizer
                .findings()
                .filter(is_unverified)
                .map(|(module, _)| module.path.clone())
                .collect(),
            modules: modules.map(|(module, found)| (module.clone(), found.clone())).collect(),
            unused_binaries: self.symbolizer.unused_binaries(),
        }
    }
}

/// The system reuses ids, so the latest thread with this one is taken.
fn thread_with_tid(catalog: &Catalog, tid: u64) -> Option<ThreadId> {
    catalog.threads().filter(|(_, thread)| thread.tid == tid).max_by_key(|(_, thread)| thread.number).map(|(id, _)| id)
}

/// The stack of the thread whose signal or panic is the recording's ending.
pub fn failure(catalog: &Catalog) -> Option<&Sighting> {
    let ending = &catalog.ending;
    let time =
        ending.time.filter(|_| matches!(ending.cause, Cause::Panic | Cause::Signal { .. } | Cause::StackOverflow))?;
    let distance = |sighting: &Sighting| sighting.since.since(time).max(time.since(sighting.since));
    let failures =
        catalog.observations.sightings.values().filter(|it| matches!(it.occasion, Occasion::Signal | Occasion::Panic));
    let own = failures.filter(|it| {
        distance(it) <= SAME_TIME && ending.thread.is_none_or(|thread| catalog.thread(thread).tid == it.tid)
    });
    own.min_by_key(|sighting| distance(sighting))
}

/// The threads that were blocked at `time`, as far as the recorder knew.
pub fn blocked_at(observations: &Observations, time: Nanos) -> impl Iterator<Item = &Sighting> {
    let mut latest = std::collections::BTreeMap::new();
    let began = observations.sightings.values().filter(|sighting| sighting.since <= time);
    latest.extend(began.map(|sighting| (sighting.tid, sighting)));
    latest.into_values().filter(move |sighting| match sighting.occasion {
        Occasion::Blocked => true,
        Occasion::WasBlocked => sighting.until >= time,
        Occasion::Signal | Occasion::Panic => false,
    })
}
