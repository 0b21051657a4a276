//! The stacks of blocked threads. The maintenance thread reads them from outside, with no signal and no pause.

use std::collections::HashMap;
use std::io::ErrorKind;

use aftertrace_core::wire::observed::{Gap, sighting};

use super::failing::Stacks;
use super::sightings::{Sighting, WaitIndex, WaitTable, count_skipped};
use super::system_call;
use super::unwind::{Unwinder, Workspace};
use crate::observe::still_thread::StillThread;
use crate::sys::registers::Registers;
use crate::sys::usage;

/// The cost is bounded by tokens, of which a stack takes one and each step adds one.
const MAX_TOKENS: usize = 2048;
const STACKS_PER_STEP: usize = 64;
const OWN_THREADS: [&str; 6] =
    ["aftertrace", "aftertrace-out", "aftertrace-err", "aftertrace-old", "aftertrace-ctl", "aftertrace-lock"];

/// What has been done about a thread that is still blocked.
enum Wait {
    /// Its turn has not come.
    Pending,
    Stored(WaitIndex),
    Ignored,
}

pub(in crate::observe) struct BlockedStacks {
    stacks: &'static Stacks,
    workspace: Option<Box<Workspace>>,
    table: WaitTable,
    /// By tid.
    waits: HashMap<u64, Wait>,
    tokens: usize,
}

impl BlockedStacks {
    pub(in crate::observe) fn new(stacks: &'static Stacks) -> BlockedStacks {
        let table = WaitTable::new(stacks.live);
        BlockedStacks { stacks, workspace: None, table, waits: HashMap::new(), tokens: MAX_TOKENS }
    }

    /// Takes one step, given the threads that have just been found not to have run since an earlier one.
    pub(in crate::observe) fn observe(&mut self, still: impl Iterator<Item = StillThread>) {
        let mut new = Vec::new();
        for thread in still {
            match self.waits.entry(thread.tid).or_insert(Wait::Pending) {
                Wait::Pending => new.push(thread),
                Wait::Stored(index) => self.table.extend(*index, thread.until),
                Wait::Ignored => {}
            }
        }
        self.tokens = MAX_TOKENS.min(self.tokens + 1);
        new.sort_unstable_by_key(|thread| thread.since);
        new.truncate(self.tokens.min(STACKS_PER_STEP));
        if new.is_empty() {
            return;
        }
        self.tokens -= new.len();
        let workspace = self.workspace.get_or_insert_with(|| Box::new(Workspace::EMPTY));
        let mut unwinder = Unwinder::new(workspace, &self.stacks.modules);
        for thread in new {
            match look_at(thread, self.stacks, unwinder.as_mut(), &mut self.table) {
                Some(wait) => self.waits.insert(thread.tid, wait),
                None => self.waits.remove(&thread.tid),
            };
        }
    }

    /// Notes that a thread has run, or has ended.
    pub(in crate::observe) fn end_wait(&mut self, tid: u64) {
        match self.waits.remove(&tid) {
            Some(Wait::Pending) => count_skipped(self.stacks.live),
            Some(Wait::Stored(index)) => self.table.end(index),
            Some(Wait::Ignored) | None => {}
        }
    }
}

/// Stores where `thread` is blocked. Gives `None` if it turns out not to be blocked.
fn look_at(
    thread: StillThread,
    stacks: &Stacks,
    unwinder: Option<&mut Unwinder<'_>>,
    table: &mut WaitTable,
) -> Option<Wait> {
    let StillThread { tid, cpu_ns, since, until } = thread;
    let read = |name| std::fs::read(format!("/proc/self/task/{tid}/{name}"));
    let name = if tid == u64::from(std::process::id()) { b"main".to_vec() } else { read("comm").ok()? };
    let name = name.strip_suffix(b"\n").unwrap_or(&name);
    if OWN_THREADS.iter().any(|own| own.as_bytes() == name) {
        return Some(Wait::Ignored);
    }
    let text = match read("syscall") {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound && usage::thread_cpu_ns(tid).is_none() => return None,
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return None,
        Err(_) => {
            stacks.live.note_gap(Gap::CallsUnreadable);
            return Some(Wait::Ignored);
        }
    };
    let Some(at) = system_call::parse(&String::from_utf8_lossy(&text)) else {
        // A main thread that has exited stays in the list.
        return (!text.starts_with(b"running")).then_some(Wait::Ignored);
    };
    let frames = unwinder.map(|unwinder| unwinder.unwind(&Registers::at(at.pc, at.stack_pointer)));
    if frames.is_none() {
        stacks.live.note_gap(Gap::MemoryUnreadable);
    }
    // If the thread has run meanwhile, its stack may have changed while it was read.
    (usage::thread_cpu_ns(tid) == Some(cpu_ns)).then_some(())?;
    let (name, call) = (sighting::encode_name(name), sighting::encode_name(at.call.as_bytes()));
    let wait = Sighting { until, call, object: at.object, ..Sighting::new(tid, name, since) };
    Some(table.add(wait, frames.as_ref().filter(|frames| frames.count() > 0)).map_or_else(
        || {
            count_skipped(stacks.live);
            Wait::Ignored
        },
        Wait::Stored,
    ))
}
