//! The escaping of JSON strings, and the groups of keys that several reports share.

use std::io::{self, Write};

use aftertrace_core::trace::{Catalog, Fields, Site, SiteId, ThreadId, write_json_string};
use serde::{Serialize, Serializer, ser};
use serde_json::ser::{CharEscape, Formatter};
use serde_json::value::RawValue;

/// Escapes strings as [`write_json_string`] does, so that JSON is safe in a terminal and in an HTML `script` element.
pub struct SafeEscapes;

impl Formatter for SafeEscapes {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _:.".contains(&byte)) {
            return out.write_all(text.as_bytes());
        }
        let mut quoted = String::new();
        write_json_string(&mut quoted, text).map_err(io::Error::other)?;
        out.write_all(&quoted.as_bytes()[1..quoted.len() - 1])
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        let byte = match escape {
            CharEscape::Quote => b'"',
            CharEscape::ReverseSolidus => b'\\',
            CharEscape::Solidus => b'/',
            CharEscape::Backspace => 0x08,
            CharEscape::FormFeed => 0x0c,
            CharEscape::LineFeed => b'\n',
            CharEscape::CarriageReturn => b'\r',
            CharEscape::Tab => b'\t',
            CharEscape::AsciiControl(byte) => byte,
        };
        self.write_string_fragment(out, char::from(byte).encode_utf8(&mut [0; 4]))
    }
}

#[derive(Serialize)]
pub struct ThreadJson {
    pub thread: u64,
    pub tid: u64,
}

pub fn thread_json(catalog: &Catalog, thread: ThreadId) -> ThreadJson {
    ThreadJson { thread: catalog.thread(thread).number, tid: catalog.thread(thread).tid }
}

#[derive(Serialize)]
pub struct SiteJson<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub target: &'a str,
}

pub fn site_json(site: &Site) -> SiteJson<'_> {
    SiteJson { name: &site.name, file: &site.file, line: site.line, target: &site.target }
}

/// A record's values, as the object that [`Fields::json`] defines.
pub struct FieldsJson<'a>(pub &'a Catalog, pub SiteId, pub Fields<'a>);

impl Serialize for FieldsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let FieldsJson(catalog, site, fields) = *self;
        RawValue::from_string(fields.json(catalog, site).to_string()).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_escaped_as_a_records_values_are() {
        let text: String = ('\0'..='\u{2100}').chain("</script>\n/<\"/".chars()).collect();
        let (mut written, mut expected) = (Vec::new(), String::new());
        text.serialize(&mut serde_json::Serializer::with_formatter(&mut written, SafeEscapes)).unwrap();
        write_json_string(&mut expected, &text).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), expected);
    }
}
