//! The catalog and the assembler that all streams of all traces in a folder share.

use std::collections::{HashMap, HashSet};

use aftertrace_core::trace::{Assembler, Batch, Catalog, FieldsBuf, Kind, Nanos, Record, Thread, ThreadId};

/// Identifies a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ThreadKey {
    /// The index of one of our traces, and the thread key in its events.
    Ours(usize, u32),
    /// The system's id.
    Tid(u64),
    /// Events that name no thread belong to the stream of this index.
    Stream(usize),
}

#[derive(Debug, Default)]
pub(super) struct Sink {
    pub(super) catalog: Catalog,
    pub(super) assembler: Assembler,
    /// The values of the next record.
    pub(super) fields: FieldsBuf,
    /// The time of the next record.
    pub(super) time: Nanos,
    threads: HashMap<ThreadKey, ThreadId>,
    numbers: HashSet<u64>,
    last_spare_number: u64,
}

impl Sink {
    /// The thread with this key. A new one is made by `make`, and gets another number if its own is taken.
    pub(super) fn thread(&mut self, key: ThreadKey, make: impl FnOnce() -> Thread) -> ThreadId {
        *self.threads.entry(key).or_insert_with(|| {
            let mut thread = make();
            while !self.numbers.insert(thread.number) {
                self.last_spare_number += 1;
                thread.number = self.last_spare_number;
            }
            self.catalog.add_thread(thread)
        })
    }

    pub(super) fn name_thread(&mut self, id: ThreadId, name: &[u8]) {
        if let Some(thread) = self.catalog.thread_mut(id).filter(|thread| thread.name.as_bytes() != name) {
            thread.name = String::from_utf8_lossy(name).into_owned();
        }
    }

    /// Adds a record that has the values gathered since the last one.
    pub(super) fn emit(&mut self, out: &mut Batch, thread: ThreadId, kind: Kind) {
        self.assembler.push(out, Record { time: self.time, thread, kind, fields: self.fields.as_fields() });
        self.fields.clear();
    }
}
