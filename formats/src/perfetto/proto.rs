//! Protobuf fields, appended to a buffer.

use std::fmt::Display;
use std::io::Write;

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

/// A field's number within its message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tag(pub(super) u32);

#[derive(Debug, Default)]
pub(super) struct Proto(pub(super) Vec<u8>);

/// A field of unknown length, until [`Proto::close`].
#[must_use = "a field must be closed"]
pub(super) struct Unclosed {
    body: usize,
}

impl Proto {
    #[inline(always)]
    pub(super) fn uint(&mut self, tag: Tag, number: u64) {
        encode_key(tag.0, WireType::Varint, &mut self.0);
        encode_varint(number, &mut self.0);
    }

    #[inline]
    pub(super) fn fixed(&mut self, tag: Tag, bits: u64) {
        encode_key(tag.0, WireType::SixtyFourBit, &mut self.0);
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline]
    pub(super) fn bytes(&mut self, tag: Tag, bytes: &[u8]) {
        encode_key(tag.0, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.len() as u64, &mut self.0);
        self.0.extend_from_slice(bytes);
    }

    pub(super) fn display(&mut self, tag: Tag, text: impl Display) {
        // A vector takes every write.
        self.message(tag, |field| drop(write!(field.0, "{text}")));
    }

    #[inline]
    pub(super) fn message(&mut self, tag: Tag, fill: impl FnOnce(&mut Proto)) {
        let field = self.open(tag);
        fill(self);
        self.close(field);
    }

    /// Leaves one byte for the length, which is enough for nearly every message.
    #[inline(always)]
    pub(super) fn open(&mut self, tag: Tag) -> Unclosed {
        encode_key(tag.0, WireType::LengthDelimited, &mut self.0);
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
        let more = encoded_len_varint(length as u64) - 1;
        self.0.resize(self.0.len() + more, 0);
        self.0.copy_within(body..body + length, body + more);
        encode_varint(length as u64, &mut &mut self.0[body - 1..body + more]);
    }
}
