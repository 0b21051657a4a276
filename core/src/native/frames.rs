//! Reading and writing frames as a stream of bytes.

use std::io::{self, Read, Write};
use std::time::Instant;

use super::packing::{Packing, PackingChoice};
use crate::ring::FrameSink;
use crate::trace::{Catalog, Error};
use crate::wire::frame::{self, FrameHeader, FrameKind, HEADER_BYTES, MAGIC, MARKER};
use crate::wire::planes::Planes;
use crate::wire::{Word, chunk, predicted};

pub(super) const FORMAT: &str = "aftertrace";
/// Fewer words than this are not worth packing.
const PACK_FROM: usize = 16;
const READ_BYTES: usize = 1 << 18;
/// Reading gives up after checksumming this many bytes of false frames, plus a multiple of the bytes read.
const MAX_WASTED_BYTES: u64 = 64 << 20;

/// Whether a file that starts with `head` is a native file, perhaps with a damaged header.
pub fn recognises(head: &[u8]) -> bool {
    head.starts_with(&MAGIC) || head.get(HEADER_BYTES..).is_some_and(|frames| frames.starts_with(&MARKER))
}

/// An intact frame.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) kind: FrameKind,
    pub(super) plain: &'a [Word],
    /// The words after the plain ones, if they are packed.
    pub(super) packed: Option<&'a [u8]>,
    /// Where the frame is in its file.
    pub(super) offset: u64,
}

/// Writes a native file. After a failure it writes no more, and [`flush`](Self::flush) reports it.
pub struct FrameWriter<W> {
    out: W,
    planes: Planes,
    choice: PackingChoice,
    payload: Vec<u8>,
    failure: Option<io::Error>,
}

impl<W: Write> FrameWriter<W> {
    /// Writes the file's header, with these flags.
    pub fn new(mut out: W, flags: u16) -> FrameWriter<W> {
        let failure = out.write_all(&frame::file_header(flags)).err();
        FrameWriter { out, planes: Planes::default(), choice: PackingChoice::default(), payload: Vec::new(), failure }
    }

    /// The first failure so far, if any.
    pub fn check(&self) -> io::Result<()> {
        self.failure.as_ref().map_or(Ok(()), |error| Err(io::Error::new(error.kind(), error.to_string())))
    }

    /// Flushes the output, or returns the first error that writing had.
    pub fn flush(&mut self) -> io::Result<()> {
        self.check().and_then(|()| self.out.flush())
    }
}

impl<W: Write> FrameSink for FrameWriter<W> {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        if self.failure.is_some() {
            return;
        }
        // A piece's header stays plain, so that readers can sort pieces without unpacking them.
        let plain = if kind == FrameKind::PIECE { chunk::HEADER_WORDS } else { 0 };
        let (packing, start) =
            (self.choice.next(), (self.choice.is_behind && kind == FrameKind::PIECE).then(Instant::now));
        self.payload.clear();
        if words.len() >= plain + PACK_FROM {
            self.payload.extend_from_slice(words[..plain].as_flattened());
            match packing {
                Packing::Thorough => self.planes.pack(&words[plain..], &mut self.payload),
                Packing::Quick => predicted::pack(&words[plain..], &mut self.payload),
            }
        }
        let gains = (1..size_of_val(words)).contains(&self.payload.len());
        let payload = if gains { &self.payload } else { words.as_flattened() };
        let header = FrameHeader { kind, plain_words: gains.then_some(plain as u16), length: payload.len() };
        self.failure = self.out.write_all(&header.encode(payload)).and_then(|()| self.out.write_all(payload)).err();
        start.inspect(|start| self.choice.note(packing, words.len(), start.elapsed()));
    }

    fn set_behind(&mut self, is_behind: bool) {
        self.choice.is_behind = is_behind;
    }
}

/// Finds the intact frames of a native file, and reports what lies between them as damage.
pub(super) struct FrameReader<R> {
    input: R,
    buffer: Vec<u8>,
    /// The unread part of the buffer.
    unread: std::ops::Range<usize>,
    /// Where in the file the unread part starts.
    offset: u64,
    wasted_bytes: u64,
}

impl<R: Read> FrameReader<R> {
    /// Reads the file's header, and returns the reader with the header's flags.
    pub(super) fn new(input: R, catalog: &mut Catalog) -> Result<(FrameReader<R>, u16), Error> {
        let mut reader = FrameReader { input, buffer: Vec::new(), unread: 0..0, offset: 0, wasted_bytes: 0 };
        let head = reader.peek(HEADER_BYTES + MARKER.len())?;
        let Some(header) = head.first_chunk() else {
            return Err(Error::invalid(FORMAT, head.len() as u64, "the file ends inside its header"));
        };
        let flags = match frame::parse_file_header(header) {
            Some((1..=frame::VERSION, flags)) => flags,
            Some((version, _)) => {
                return Err(Error::invalid(
                    FORMAT,
                    8,
                    format!("it has version {version}, which needs a newer aftertrace"),
                ));
            }
            None if recognises(head) => {
                catalog.add_damage(0, "the file's header is damaged");
                0
            }
            None => return Err(Error::invalid(FORMAT, 0, "it does not start with the format's signature")),
        };
        reader.skip(HEADER_BYTES);
        Ok((reader, flags))
    }

    /// The unread bytes. There are at least `wanted` of them, unless the file ends first.
    fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.unread.len() < wanted {
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            self.buffer.resize(self.buffer.len().max(2 * wanted).max(READ_BYTES), 0);
        }
        while self.unread.len() < wanted {
            match self.input.read(&mut self.buffer[self.unread.end..]) {
                Ok(0) => break,
                Ok(count) => self.unread.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.unread.clone()])
    }

    fn skip(&mut self, bytes: usize) {
        self.unread.start += bytes;
        self.offset += bytes as u64;
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next intact frame.
    pub(super) fn next(&mut self, catalog: &mut Catalog) -> Result<Option<Frame<'_>>, Error> {
        let start = self.offset;
        let header = loop {
            if let Some(header) = self.intact_frame()? {
                break Some(header);
            }
            if self.wasted_bytes > MAX_WASTED_BYTES + 16 * self.offset {
                return Err(Error::invalid(FORMAT, self.offset, "too many frames have false lengths or checksums"));
            }
            let Some((_, later)) = self.peek(1)?.split_first() else { break None };
            let plain = later.iter().position(|&byte| byte == MARKER[0]).unwrap_or(later.len());
            self.skip(1 + plain);
        };
        match (self.offset - start, header) {
            (0, _) => {}
            (bytes, Some(_)) => catalog.add_damage(start, format!("{bytes} bytes are not an intact frame")),
            (bytes, None) => catalog.add_damage(start, format!("the last {bytes} bytes are cut short or damaged")),
        }
        let Some(header) = header else { return Ok(None) };
        let (offset, payload) = (self.offset, self.unread.start + HEADER_BYTES);
        self.skip(HEADER_BYTES + header.length);
        let payload = &self.buffer[payload..][..header.length];
        let plain_bytes = header.plain_words.map_or(payload.len(), |words| payload.len().min(8 * usize::from(words)));
        let (plain, packed) = payload.split_at(plain_bytes);
        Ok(Some(Frame {
            kind: header.kind,
            plain: plain.as_chunks().0,
            packed: header.plain_words.map(|_| packed),
            offset,
        }))
    }

    /// The header of the frame at the start of the unread bytes, if it is all there and its checksum is right.
    fn intact_frame(&mut self) -> io::Result<Option<FrameHeader>> {
        let Some(header) = self.peek(HEADER_BYTES)?.first_chunk().and_then(FrameHeader::parse) else { return Ok(None) };
        let whole = self.peek(HEADER_BYTES + header.length)?.get(..HEADER_BYTES + header.length);
        let intact = whole.is_some_and(|frame| frame[..HEADER_BYTES] == header.encode(&frame[HEADER_BYTES..]));
        if !intact {
            self.wasted_bytes += header.length as u64;
        }
        Ok(intact.then_some(header))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_that_is_behind_writes_pieces_that_read_back() {
        let words = Vec::from_iter((0..500u64).map(|n| (n % 8 + ((n % 8 / 7 * n) << 32)).to_le_bytes()));
        let (mut bytes, mut catalog) = (Vec::new(), Catalog::default());
        let mut writer = FrameWriter::new(&mut bytes, 0);
        writer.set_behind(true);
        (0..2).for_each(|_| writer.frame(FrameKind::PIECE, &words));
        let (mut reader, _) = FrameReader::new(&bytes[..], &mut catalog).unwrap();
        // Each way is tried once, to learn what it costs.
        for is_quick in [true, false] {
            let frame = reader.next(&mut catalog).unwrap().unwrap();
            let (mut read, packed) = (frame.plain.to_vec(), frame.packed.unwrap());
            assert_eq!(
                (predicted::recognises(packed), Planes::default().unpack(packed, &mut read)),
                (is_quick, Some(()))
            );
            assert_eq!(read, words);
        }
    }
}
