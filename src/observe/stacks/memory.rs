//! The process's memory as the unwinder reads it: in cached blocks, and as input for `gimli`.

use std::borrow::Cow;
use std::cell::RefCell;
use std::fmt;

use gimli::{Error, NativeEndian, ReaderOffsetId, Result};

use crate::sys::own_memory::OwnMemory;

/// A block lies within one page, so it is either readable or not.
const BLOCK_BYTES: usize = 1024;
const BLOCKS: usize = 32;

/// The blocks that have been read.
pub(super) struct Blocks {
    /// 0 for a block that holds nothing.
    addresses: [u64; BLOCKS],
    bytes: [[u8; BLOCK_BYTES]; BLOCKS],
}

impl Blocks {
    pub(super) const EMPTY: Blocks = Blocks { addresses: [0; BLOCKS], bytes: [[0; BLOCK_BYTES]; BLOCKS] };
}

/// A view of memory that is assumed not to change while the view lasts.
pub(super) struct Memory<'a> {
    source: OwnMemory,
    blocks: RefCell<&'a mut Blocks>,
}

impl<'a> Memory<'a> {
    pub(super) fn open(blocks: &'a mut Blocks) -> Option<Memory<'a>> {
        blocks.addresses = [0; BLOCKS];
        Some(Memory { source: OwnMemory::open()?, blocks: RefCell::new(blocks) })
    }

    pub(super) fn read(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        let blocks = &mut **self.blocks.try_borrow_mut().ok()?;
        while !into.is_empty() {
            let (number, within) = (address / BLOCK_BYTES as u64, address as usize % BLOCK_BYTES);
            let (start, slot) = (address - within as u64, (number ^ number >> 5 ^ number >> 10) as usize % BLOCKS);
            if start == 0 || blocks.addresses[slot] != start {
                blocks.addresses[slot] = 0;
                (start != 0 && self.source.read(start, &mut blocks.bytes[slot])).then_some(())?;
                blocks.addresses[slot] = start;
            }
            let length = into.len().min(BLOCK_BYTES - within);
            into[..length].copy_from_slice(&blocks.bytes[slot][within..within + length]);
            (address, into) = (address.checked_add(length as u64)?, &mut into[length..]);
        }
        Some(())
    }

    pub(super) fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address, &mut bytes).map(|()| bytes)
    }

    pub(super) fn word(&self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }
}

/// A range of memory.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'m, 'a> {
    memory: &'m Memory<'a>,
    start: u64,
    length: usize,
}

impl<'m, 'a> Bytes<'m, 'a> {
    pub(super) fn new(memory: &'m Memory<'a>, start: u64, end: u64) -> Bytes<'m, 'a> {
        Bytes { memory, start, length: end.saturating_sub(start) as usize }
    }

    fn check(&self, length: usize) -> Result<()> {
        if length <= self.length { Ok(()) } else { Err(Error::UnexpectedEof(ReaderOffsetId(self.start))) }
    }
}

impl fmt::Debug for Bytes<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {:#x}", self.length, self.start)
    }
}

impl gimli::Reader for Bytes<'_, '_> {
    type Endian = NativeEndian;
    type Offset = usize;

    fn endian(&self) -> NativeEndian {
        NativeEndian::default()
    }

    fn len(&self) -> usize {
        self.length
    }

    fn empty(&mut self) {
        self.length = 0;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.check(length).map(|()| self.length = length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.start.wrapping_sub(base.start) as usize
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start)
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        id.0.checked_sub(self.start).map(|offset| offset as usize).filter(|&offset| offset <= self.length)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        // The only texts in unwind tables are a few letters long.
        let is_at = |&offset: &usize| self.memory.array(self.start + offset as u64) == Some([byte]);
        (0..self.length.min(64)).find(is_at).ok_or(Error::Io)
    }

    fn skip(&mut self, length: usize) -> Result<()> {
        self.check(length).map(|()| (self.start, self.length) = (self.start + length as u64, self.length - length))
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let first = Bytes { length, ..*self };
        self.skip(length).map(|()| first)
    }

    fn read_slice(&mut self, into: &mut [u8]) -> Result<()> {
        self.memory.read(self.split(into.len())?.start, into).ok_or(Error::Io)
    }

    // These three would allocate, and parsing unwind tables calls none of them.

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        Err(Error::Io)
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        Err(Error::Io)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Err(Error::Io)
    }
}
