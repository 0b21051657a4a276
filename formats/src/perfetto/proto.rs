//! Protobuf fields, appended to a buffer.

use std::fmt::Display;
use std::io::Write;

use prost::{encode_length_delimiter, length_delimiter_len};

// Wire types.
const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const LENGTH_DELIMITED: u32 = 2;

/// A field's number within its message.
#[derive(Clone, Copy, Debug)]
pub(super) struct FieldId(pub(super) u32);

#[derive(Debug, Default)]
pub(super) struct Proto(pub(super) Vec<u8>);

/// A length-delimited field that is still being written. [`Proto::close`] fills in its length.
#[must_use = "a field must be closed"]
pub(super) struct Unclosed {
    body: usize,
}

impl Proto {
    #[inline(always)]
    pub(super) fn uint(&mut self, field: FieldId, number: u64) {
        self.key(field, VARINT);
        self.varint(number);
    }

    #[inline]
    pub(super) fn fixed(&mut self, field: FieldId, bits: u64) {
        self.key(field, FIXED_64);
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    pub(super) fn bytes(&mut self, field: FieldId, bytes: &[u8]) {
        self.key(field, LENGTH_DELIMITED);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    pub(super) fn display(&mut self, field: FieldId, text: impl Display) {
        // Writing to a `Vec` cannot fail.
        self.message(field, |out| drop(write!(out.0, "{text}")));
    }

    #[inline]
    pub(super) fn message(&mut self, field: FieldId, fill: impl FnOnce(&mut Proto)) {
        let body = self.open(field);
        fill(self);
        self.close(body);
    }

    /// Leaves one byte for the length, which is enough for nearly every message.
    #[inline(always)]
    pub(super) fn open(&mut self, field: FieldId) -> Unclosed {
        self.key(field, LENGTH_DELIMITED);
        self.0.push(0);
        Unclosed { body: self.0.len() }
    }

    #[inline(always)]
    pub(super) fn close(&mut self, Unclosed { body }: Unclosed) {
        match self.0.len() - body {
            length @ ..0x80 => self.0[body - 1] = length as u8,
            length => self.widen(body, length),
        }
    }

    fn widen(&mut self, body: usize, length: usize) {
        let more = length_delimiter_len(length) - 1;
        self.0.resize(self.0.len() + more, 0);
        self.0.copy_within(body..body + length, body + more);
        // The slice has exactly the room that the length needs.
        _ = encode_length_delimiter(length, &mut &mut self.0[body - 1..body + more]);
    }

    #[inline(always)]
    fn key(&mut self, field: FieldId, wire_type: u32) {
        self.varint((field.0 << 3 | wire_type).into());
    }

    /// A length delimiter is a varint, so prost encodes any number that fits in `usize`. A vector always has room.
    #[inline(always)]
    fn varint(&mut self, mut number: u64) {
        while usize::try_from(number).is_err() {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        match number {
            ..0x80 => self.0.push(number as u8),
            _ => _ = encode_length_delimiter(number as usize, &mut self.0),
        }
    }
}
