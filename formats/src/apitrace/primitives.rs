//! Numbers, names and the values that need no signature, appended to a buffer.

use std::fmt::{self, Write};

use aftertrace_core::trace::{Catalog, Datum, FieldsBuf, Printable};
use aftertrace_core::wire::text::prefix;

use super::codes::tag;
use super::conventions::MAX_NAME;

#[derive(Debug, Default)]
pub(super) struct EventBytes {
    pub(super) bytes: Vec<u8>,
    readable: Ascii,
    exact: FieldsBuf,
}

impl EventBytes {
    #[inline(always)]
    pub(super) fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    #[inline(always)]
    pub(super) fn uint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.byte(number as u8 | 0x80);
            number >>= 7;
        }
        self.byte(number as u8);
    }

    #[inline(always)]
    pub(super) fn tagged(&mut self, tag: u8, number: u64) {
        self.byte(tag);
        self.uint(number);
    }

    pub(super) fn sint(&mut self, number: i64) {
        self.tagged(if number < 0 { tag::NEGATIVE } else { tag::UINT }, number.unsigned_abs());
    }

    /// Writes a name. Control characters are escaped, because apitrace prints names as they are. An empty name becomes
    /// `?`, because apitrace would read it as the end of the properties, or as an anonymous struct.
    pub(super) fn name(&mut self, name: &str) {
        let name = if name.is_empty() { "?".into() } else { Printable(name).to_string() };
        let kept = prefix(&name, MAX_NAME);
        self.uint(kept.len() as u64);
        self.bytes.extend_from_slice(kept.as_bytes());
    }

    /// The definition of a function or a struct.
    pub(super) fn signature<'a>(&mut self, name: &str, members: impl Iterator<Item = &'a str> + Clone) {
        self.name(name);
        self.uint(members.clone().count() as u64);
        members.for_each(|member| self.name(member));
    }

    /// Writes a value that has no parts and no site.
    #[expect(clippy::wildcard_enum_match_arm, reason = "`two_forms` writes any other value without loss")]
    pub(super) fn scalar(&mut self, catalog: &Catalog, datum: Datum<'_>) {
        match datum {
            Datum::Null => self.byte(tag::NULL),
            Datum::Bool(truth) => self.byte(if truth { tag::TRUE } else { tag::FALSE }),
            Datum::Uint(number) => self.tagged(tag::UINT, number),
            Datum::Int(number) => self.sint(number),
            Datum::Pointer(address) => self.tagged(tag::POINTER, address),
            Datum::F32(number) => {
                self.byte(tag::FLOAT);
                self.bytes.extend_from_slice(&number.to_le_bytes());
            }
            Datum::F64(number) => {
                self.byte(tag::DOUBLE);
                self.bytes.extend_from_slice(&number.to_le_bytes());
            }
            Datum::Str(text) if !text.cut && text.bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) => {
                self.counted(tag::STRING, text.bytes);
            }
            Datum::Bytes(text) if !text.cut => self.counted(tag::BLOB, text.bytes),
            _ => self.two_forms(catalog, datum),
        }
    }

    fn counted(&mut self, tag: u8, bytes: &[u8]) {
        self.tagged(tag, bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }

    /// Writes a value that apitrace lacks or would garble in two forms: ASCII text to show, then our own words as a
    /// blob.
    #[expect(clippy::wildcard_enum_match_arm, reason = "the blob holds any value exactly")]
    fn two_forms(&mut self, catalog: &Catalog, datum: Datum<'_>) {
        let (mut readable, mut exact) = (std::mem::take(&mut self.readable), std::mem::take(&mut self.exact));
        readable.0.clear();
        // Writing to a string cannot fail.
        let _ = match datum {
            Datum::Str(text) | Datum::Formatted(text) => {
                write!(readable, "{}{}", text.to_str(), if text.cut { "…" } else { "" })
            }
            Datum::Char(character) => readable.write_char(character),
            _ => write!(readable, "{}", datum.display(catalog)),
        };
        exact.clear();
        exact.push(0, datum);
        self.byte(tag::TWO_FORMS);
        self.counted(tag::STRING, readable.0.as_bytes());
        self.counted(tag::BLOB, exact.as_fields().as_bytes());
        (self.readable, self.exact) = (readable, exact);
    }
}

/// Text in which all but printable ASCII is escaped.
#[derive(Debug, Default)]
struct Ascii(String);

impl Write for Ascii {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            match character {
                ' '..='~' => self.0.push(character),
                // These two are common, since they mark cuts and microseconds.
                '…' => self.0.push_str("..."),
                'µ' => self.0.push('u'),
                _ => self.0.extend(character.escape_default()),
            }
        }
        Ok(())
    }
}
