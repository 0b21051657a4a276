//! The bytes of one record.

use aftertrace_core::trace::Access;

const READ: u8 = 0;
const WRITE: u8 = 1;
const ADD: u8 = 2;
const REMOVE: u8 = 3;
const ATOMIC: u8 = 0x40;
const UNALIGNED: u8 = 0x80;

pub(super) const ACCESS_SIZE: usize = 18;
pub(super) const REMOVE_SIZE: usize = 17;
const ADD_SIZE: usize = 29;
/// A longer name is damage.
const MAX_NAME: usize = 1 << 12;
pub(super) const MAX_SIZE: usize = ADD_SIZE + MAX_NAME;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    pub(super) thread: u64,
    pub(super) what: What<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum What<'a> {
    Access { write: bool, access: Access },
    Add { address: u64, element: u32, count: u32, name: &'a [u8] },
    Remove { address: u64 },
}

/// Why bytes are no record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    Cut,
    Tag,
    LongName,
}

impl Flaw {
    pub(super) const fn problem(self) -> &'static str {
        match self {
            Flaw::Cut => "the file ends within a record",
            Flaw::Tag => "a record has an unknown tag",
            Flaw::LongName => "a type's name claims more than 4096 bytes",
        }
    }
}

impl<'a> Entry<'a> {
    /// The record that `bytes` start with, and its size.
    #[inline]
    pub(super) fn parse(bytes: &'a [u8]) -> Result<(Entry<'a>, usize), Flaw> {
        let byte = |at: usize| bytes.get(at).copied().ok_or(Flaw::Cut);
        let from = |at: usize| bytes.get(at..).unwrap_or_default();
        let half = |at| from(at).first_chunk().copied().map(u32::from_le_bytes).ok_or(Flaw::Cut);
        let word = |at| from(at).first_chunk().copied().map(u64::from_le_bytes).ok_or(Flaw::Cut);
        let tag = byte(0)?;
        match tag & !(ATOMIC | UNALIGNED) {
            kind @ (READ | WRITE) => {
                let (atomic, unaligned) = (tag & ATOMIC != 0, tag & UNALIGNED != 0);
                let access = Access { address: word(1)?, size: byte(9)?.into(), atomic, unaligned };
                Ok((Entry { thread: word(10)?, what: What::Access { write: kind == WRITE, access } }, ACCESS_SIZE))
            }
            ADD => {
                let length = Some(half(25)? as usize).filter(|&length| length <= MAX_NAME).ok_or(Flaw::LongName)?;
                let name = from(ADD_SIZE).get(..length).ok_or(Flaw::Cut)?;
                let what = What::Add { address: word(1)?, element: half(17)?, count: half(21)?, name };
                Ok((Entry { thread: word(9)?, what }, ADD_SIZE + length))
            }
            REMOVE => Ok((Entry { thread: word(9)?, what: What::Remove { address: word(1)? } }, REMOVE_SIZE)),
            _ => Err(Flaw::Tag),
        }
    }

    /// Adds the record to `out`. An access must be of under 256 bytes.
    #[inline(always)]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        let thread = self.thread.to_le_bytes();
        match self.what {
            What::Access { write, access: Access { address, size, atomic, unaligned } } => {
                let mut record = [0; ACCESS_SIZE];
                record[0] = (u8::from(write) * WRITE) | (u8::from(atomic) * ATOMIC) | (u8::from(unaligned) * UNALIGNED);
                record[1..9].copy_from_slice(&address.to_le_bytes());
                record[9] = size as u8;
                record[10..].copy_from_slice(&thread);
                out.extend_from_slice(&record);
            }
            What::Add { address, element, count, name } => {
                out.push(ADD);
                out.extend_from_slice([address.to_le_bytes(), thread].as_flattened());
                out.extend_from_slice([element, count, name.len() as u32].map(u32::to_le_bytes).as_flattened());
                out.extend_from_slice(name);
            }
            What::Remove { address } => {
                out.push(REMOVE);
                out.extend_from_slice([address.to_le_bytes(), thread].as_flattened());
            }
        }
    }
}
