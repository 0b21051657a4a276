//! Splitting a trace's accesses by cache line, and attributing each piece to a field and a function.

use aftertrace_core::trace::{Batch, Catalog, SiteId, ThreadId};
use anyhow::Result;

use super::hierarchy::Touch;
use crate::analysis::memory::call_paths::CallPaths;
use crate::analysis::memory::effect::{MemoryEffect, bytes_of};
use crate::analysis::memory::parts::FieldMap;
use crate::analysis::pipeline::Pipe;

/// How many touches go to the hierarchy at a time.
const TOUCHES_PER_MESSAGE: usize = 4096;

/// The state of the reading thread, which needs no simulated cache.
pub struct Accesses {
    pub parts: FieldMap,
    calls: CallPaths,
    /// The bits of an address within a line of the first level.
    in_line: u64,
    pub reads: u64,
    pub writes: u64,
    first_thread: Option<ThreadId>,
    pub has_several_threads: bool,
}

impl Accesses {
    pub fn new(parts: FieldMap, line_size: u64) -> Accesses {
        let (calls, in_line) = (CallPaths::default(), line_size - 1);
        Accesses { parts, calls, in_line, reads: 0, writes: 0, first_thread: None, has_several_threads: false }
    }

    pub fn push(&mut self, catalog: &Catalog, batch: &Batch, pipe: &mut Pipe<Vec<Touch>>) -> Result<()> {
        // The thread and function of the previous access. Any other kind of record may change them, and clears this.
        let mut last: Option<(ThreadId, u32)> = None;
        for record in batch.iter() {
            self.parts.push(catalog, &record);
            let MemoryEffect::Access { access, writes } = MemoryEffect::of(record.kind) else {
                self.calls.push(record);
                last = None;
                continue;
            };
            (self.reads, self.writes) = (self.reads + u64::from(!writes), self.writes + u64::from(writes));
            let known = last.filter(|&(thread, _)| thread == record.thread);
            let (_, function) = *last.insert(known.unwrap_or_else(|| self.switch_to(catalog, record.thread)));
            let Some((mut address, last_byte)) = bytes_of(access) else { continue };
            // Each line counts once, for the field of the access's first byte there.
            loop {
                pipe.message.push(Touch { address, part: self.parts.at(address).index() as u32, function });
                if pipe.message.len() == TOUCHES_PER_MESSAGE {
                    pipe.send()?;
                }
                if address | self.in_line >= last_byte {
                    break;
                }
                address = (address | self.in_line) + 1;
            }
        }
        Ok(())
    }

    /// Finds the row of the thread's current function: its site plus one, or 0 if no frame is open.
    fn switch_to(&mut self, catalog: &Catalog, thread: ThreadId) -> (ThreadId, u32) {
        self.has_several_threads |= *self.first_thread.get_or_insert(thread) != thread;
        let known = |site| if catalog.has_site(site) { site } else { SiteId::UNKNOWN };
        (thread, self.calls.innermost(thread).map_or(0, |site| known(site).0 + 1))
    }
}
