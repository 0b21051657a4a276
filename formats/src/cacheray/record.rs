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
/// A longer type name is treated as damage.
const MAX_NAME: usize = 1 << 12;
pub(super) const MAX_SIZE: usize = ADD_SIZE + MAX_NAME;

#[derive(Clone, Copy, Debug)]
pub(super) struct RawRecord<'a> {
    pub(super) thread: u64,
    pub(super) operation: Operation<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation<'a> {
    Access { write: bool, access: Access },
    Add { address: u64, element: u32, count: u32, name: &'a [u8] },
    Remove { address: u64 },
}

/// Why bytes could not be parsed as a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ParseError {
    Cut,
    Tag,
    LongName,
}

impl ParseError {
    pub(super) const fn problem(self) -> &'static str {
        match self {
            ParseError::Cut => "the file ends within a record",
            ParseError::Tag => "a record has an unknown tag",
            ParseError::LongName => "a type's name claims more than 4096 bytes",
        }
    }
}

impl<'a> RawRecord<'a> {
    /// The record that `bytes` start with, and its size.
    #[inline]
    pub(super) fn parse(bytes: &'a [u8]) -> Result<(RawRecord<'a>, usize), ParseError> {
        let byte = |at: usize| bytes.get(at).copied().ok_or(ParseError::Cut);
        let from = |at: usize| bytes.get(at..).unwrap_or_default();
        let half = |at| from(at).first_chunk().copied().map(u32::from_le_bytes).ok_or(ParseError::Cut);
        let word = |at| from(at).first_chunk().copied().map(u64::from_le_bytes).ok_or(ParseError::Cut);
        let tag = byte(0)?;
        match tag & !(ATOMIC | UNALIGNED) {
            kind @ (READ | WRITE) => {
                let (atomic, unaligned) = (tag & ATOMIC != 0, tag & UNALIGNED != 0);
                let access = Access { address: word(1)?, size: byte(9)?.into(), atomic, unaligned };
                let operation = Operation::Access { write: kind == WRITE, access };
                Ok((RawRecord { thread: word(10)?, operation }, ACCESS_SIZE))
            }
            ADD => {
                let length =
                    Some(half(25)? as usize).filter(|&length| length <= MAX_NAME).ok_or(ParseError::LongName)?;
                let name = from(ADD_SIZE).get(..length).ok_or(ParseError::Cut)?;
                let operation = Operation::Add { address: word(1)?, element: half(17)?, count: half(21)?, name };
                Ok((RawRecord { thread: word(9)?, operation }, ADD_SIZE + length))
            }
            REMOVE => {
                Ok((RawRecord { thread: word(9)?, operation: Operation::Remove { address: word(1)? } }, REMOVE_SIZE))
            }
            _ => Err(ParseError::Tag),
        }
    }

    /// Adds the record to `out`. An access must be of under 256 bytes.
    #[inline(always)]
    pub(super) fn put(self, out: &mut Vec<u8>) {
        let thread = self.thread.to_le_bytes();
        match self.operation {
            Operation::Access { write, access: Access { address, size, atomic, unaligned } } => {
                let mut record = [0; ACCESS_SIZE];
                record[0] = (u8::from(write) * WRITE) | (u8::from(atomic) * ATOMIC) | (u8::from(unaligned) * UNALIGNED);
                record[1..9].copy_from_slice(&address.to_le_bytes());
                record[9] = size as u8;
                record[10..].copy_from_slice(&thread);
                out.extend_from_slice(&record);
            }
            Operation::Add { address, element, count, name } => {
                out.push(ADD);
                out.extend_from_slice([address.to_le_bytes(), thread].as_flattened());
                out.extend_from_slice([element, count, name.len() as u32].map(u32::to_le_bytes).as_flattened());
                out.extend_from_slice(name);
            }
            Operation::Remove { address } => {
                out.push(REMOVE);
                out.extend_from_slice([address.to_le_bytes(), thread].as_flattened());
            }
        }
    }
}
