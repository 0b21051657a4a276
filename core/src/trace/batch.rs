//! Records in bulk, so that passing them on costs no allocation and one dynamic call for thousands.

use super::fields::Fields;
use super::ids::{Nanos, ThreadId};
use super::record::{Kind, Record};

/// A run of records, in time order. Reusing one keeps its memory.
#[derive(Debug, Default)]
pub struct Batch {
    rows: Vec<Row>,
    values: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    time: Nanos,
    kind: Kind,
    thread: ThreadId,
    value_bytes: u32,
}

impl Clone for Batch {
    fn clone(&self) -> Batch {
        Batch { rows: self.rows.clone(), values: self.values.clone() }
    }

    fn clone_from(&mut self, source: &Batch) {
        self.rows.clone_from(&source.rows);
        self.values.clone_from(&source.values);
    }
}

impl Batch {
    /// Small enough to stay in the processor's cache between the reader and its consumer.
    const FULL_ROWS: usize = 2048;
    const FULL_BYTES: usize = 1 << 20;

    /// An empty batch.
    pub fn new() -> Batch {
        Batch::default()
    }

    /// Adds a record, copying its values.
    #[inline(always)]
    pub fn push(&mut self, record: Record<'_>) {
        let bytes = record.fields.as_bytes();
        let value_bytes = u32::try_from(bytes.len()).unwrap_or(0);
        if value_bytes != 0 {
            self.values.extend_from_slice(bytes);
        }
        self.rows.push(Row { time: record.time, kind: record.kind, thread: record.thread, value_bytes });
    }

    /// The records, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let mut values = self.values.as_slice();
        self.rows.iter().map(move |row| {
            let (bytes, rest) = values.split_at(row.value_bytes as usize);
            values = rest;
            Record { time: row.time, thread: row.thread, kind: row.kind, fields: Fields::from_bytes(bytes) }
        })
    }

    /// The time of the last record.
    pub fn last_time(&self) -> Option<Nanos> {
        self.rows.last().map(|row| row.time)
    }

    /// How many records there are.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether a reader should return the batch now. A full batch still accepts more records.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= Self::FULL_ROWS || self.values.len() >= Self::FULL_BYTES
    }

    /// Removes all records.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.values.clear();
    }
}
