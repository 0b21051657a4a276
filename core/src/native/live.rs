//! Reading a live file, by copying it to a native file in memory.

use std::fs::File;
use std::io::{Cursor, Write};
use std::sync::atomic::AtomicU64;

use super::frames::FrameWriter;
use super::read::Reader;
use crate::ring::{FrameSink, Live, SCRATCH_WORDS, Snapshot};
use crate::sys::memory::Mapping;
use crate::trace::Error;
use crate::wire::Word;
use crate::wire::frame::{FrameHeader, FrameKind, WHOLE, file_header};
use crate::wire::status::{EndingBlock, SyncPoint};

const FORMAT: &str = "aftertrace live";

/// Whether a file that starts with `head` is a live file.
pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(&crate::wire::live::MAGIC)
}

/// Writes all that is in a live file as a native file. `now` and `ending` are as in [`Snapshot::all`].
pub(crate) fn save(
    live: Live<'_>,
    now: Option<SyncPoint>,
    ending: Option<&EndingBlock<&str>>,
    out: impl Write,
) -> std::io::Result<()> {
    let mut frames = FrameWriter::new(out, WHOLE);
    Snapshot { live, scratch: &mut vec![[0; 8]; SCRATCH_WORDS], sink: &mut frames }.all(now, ending);
    frames.flush()
}

/// Writes a live file as a native file without compression, to keep ahead of threads that overwrite their rings. It does
/// not allocate, and fails rather than write more than `limit` bytes. `scratch` must have [`SCRATCH_WORDS`] words.
pub fn save_quickly(
    live: Live<'_>,
    now: Option<SyncPoint>,
    ending: Option<&EndingBlock<&str>>,
    scratch: &mut [Word],
    out: &mut dyn Write,
    limit: u64,
) -> std::io::Result<()> {
    let mut frames = Unpacked { out, room: limit, result: Ok(()) };
    frames.put(&file_header(WHOLE));
    Snapshot { live, scratch, sink: &mut frames }.all(now, ending);
    // What was copied from a file that was emptied meanwhile is zeros, not records.
    frames.result.and(if live.is_intact() { Ok(()) } else { Err(std::io::ErrorKind::InvalidData.into()) })
}

struct Unpacked<'a> {
    out: &'a mut dyn Write,
    room: u64,
    result: std::io::Result<()>,
}

impl Unpacked<'_> {
    fn put(&mut self, bytes: &[u8]) {
        match self.room.checked_sub(bytes.len() as u64) {
            _ if self.result.is_err() => {}
            Some(room) => (self.room, self.result) = (room, self.out.write_all(bytes)),
            None => self.result = Err(std::io::ErrorKind::FileTooLarge.into()),
        }
    }
}

impl FrameSink for Unpacked<'_> {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        let payload = words.as_flattened();
        self.put(&FrameHeader { kind, plain_words: None, length: payload.len() }.encode(payload));
        self.put(payload);
    }
}

/// Checks that `words` are a live file.
pub(crate) fn view(words: &[AtomicU64]) -> Result<Live<'_>, Error> {
    Live::open(words).map_err(|problem| Error::invalid(FORMAT, 0, problem.to_string()))
}

impl Reader<Cursor<Vec<u8>>> {
    /// Reads a live file as it is now: the rings of a process that was killed, or that is still running.
    ///
    /// # Errors
    /// When it cannot be mapped, or is no live file.
    pub fn live(file: &File) -> Result<Self, Error> {
        Self::of_words(Mapping::observed(file)?.words())
    }

    /// Reads a copy of a live file.
    ///
    /// # Errors
    /// When it is no live file.
    pub fn live_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::of_words(
            &bytes.as_chunks().0.iter().map(|word| AtomicU64::new(u64::from_le_bytes(*word))).collect::<Vec<_>>(),
        )
    }

    fn of_words(words: &[AtomicU64]) -> Result<Self, Error> {
        let (live, mut bytes) = (view(words)?, Vec::new());
        save(live, None, None, &mut bytes)?;
        let mut reader = Reader::new(Cursor::new(bytes))?;
        if live.is_cut() {
            reader.catalog_mut().add_damage(size_of_val(words) as u64, "the file is cut short");
        }
        Ok(reader)
    }
}
