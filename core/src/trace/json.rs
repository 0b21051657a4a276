//! Values as JSON.

use std::fmt::{self, Display, Formatter, Write};

use super::catalog::Catalog;
use super::fields::{Datum, Fields, Text};
use super::ids::SiteId;
use super::site::Site;
use super::text::{DisplayWith, is_positional, is_unsafe_in_terminal};

/// Writes `text` as a JSON string that is also safe in a terminal and inside an HTML `script` element.
///
/// # Errors
/// When `out` fails.
pub fn write_json_string(out: &mut impl Write, text: &str) -> fmt::Result {
    write_cut_string(out, text, false)
}

fn write_cut_string(out: &mut impl Write, text: &str, cut: bool) -> fmt::Result {
    out.write_char('"')?;
    let mut plain_from = 0;
    for (at, character) in text.char_indices() {
        let after_angle = character == '/' && text[..at].ends_with('<');
        if matches!(character, '"' | '\\') || after_angle || is_unsafe_in_terminal(character) {
            out.write_str(&text[plain_from..at])?;
            plain_from = at + character.len_utf8();
            match character {
                '"' | '\\' | '/' => write!(out, "\\{character}")?,
                '\n' => out.write_str("\\n")?,
                _ => write!(out, "\\u{:04x}", u32::from(character))?,
            }
        }
    }
    out.write_str(&text[plain_from..])?;
    out.write_str(if cut { "…\"" } else { "\"" })
}

impl Datum<'_> {
    /// Displays the value as JSON.
    ///
    /// Structs are objects, a variant is its name or an object with that one key, and `Some(x)` is `x`. A duration
    /// counts nanoseconds. Bytes, pointers, bit masks, NaN and the infinities are strings; bytes in hexadecimal. `…`
    /// marks a cut: at the end of a string, or as a last item or key.
    pub fn json(self, catalog: &Catalog) -> impl Display {
        DisplayWith(move |f: &mut Formatter<'_>| write_datum(f, catalog, self))
    }
}

impl Fields<'_> {
    /// Displays a record's values as a JSON object.
    pub fn json(self, catalog: &Catalog, site: SiteId) -> impl Display {
        DisplayWith(move |f: &mut Formatter<'_>| write_parts(f, catalog, self, Some(catalog.site(site))))
    }
}

fn write_datum(f: &mut Formatter<'_>, catalog: &Catalog, datum: Datum<'_>) -> fmt::Result {
    match datum {
        Datum::Null => f.write_str("null"),
        Datum::Bool(_) | Datum::Uint(_) | Datum::Int(_) | Datum::Uint128(_) | Datum::Int128(_) => {
            datum.display(catalog).fmt(f)
        }
        Datum::F32(number) if number.is_finite() => write!(f, "{number:?}"),
        Datum::F64(number) if number.is_finite() => write!(f, "{number:?}"),
        Datum::F32(_) | Datum::F64(_) | Datum::Pointer(_) | Datum::Flags(..) | Datum::Elided => {
            write_json_string(f, &datum.display(catalog).to_string())
        }
        Datum::Char(character) => write_json_string(f, character.encode_utf8(&mut [0; 4])),
        Datum::Str(text) | Datum::Formatted(text) => write_cut_string(f, &text.to_str(), text.cut),
        Datum::Bytes(Text { bytes, cut }) => {
            f.write_char('"')?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            f.write_str(if cut { "…\"" } else { "\"" })
        }
        Datum::Duration(time) => write!(f, "{}", time.as_nanos()),
        Datum::Array(parts) | Datum::Tuple(parts) => write_parts(f, catalog, parts, None),
        Datum::Some(parts) => write_only_part(f, catalog, parts),
        Datum::Struct(shape, parts) => write_shaped(f, catalog, catalog.site(shape), parts),
        Datum::Variant(shape, parts) => {
            let shape = catalog.site(shape);
            if parts.is_empty() && !parts.is_cut() {
                return write_json_string(f, &shape.name);
            }
            f.write_char('{')?;
            write_json_string(f, &shape.name)?;
            f.write_char(':')?;
            write_shaped(f, catalog, shape, parts)?;
            f.write_char('}')
        }
        Datum::Reserved(never) => never.unreachable(),
    }
}

fn write_only_part(f: &mut Formatter<'_>, catalog: &Catalog, parts: Fields<'_>) -> fmt::Result {
    write_datum(f, catalog, parts.iter().next().map_or(Datum::Elided, |(_, datum)| datum))
}

fn write_shaped(f: &mut Formatter<'_>, catalog: &Catalog, shape: &Site, parts: Fields<'_>) -> fmt::Result {
    match (is_positional(shape), shape.fields.len()) {
        (true, 1) => write_only_part(f, catalog, parts),
        (true, _) => write_parts(f, catalog, parts, None),
        (false, _) => write_parts(f, catalog, parts, Some(shape)),
    }
}

/// Writes an object if there are `names`, else an array.
fn write_parts(f: &mut Formatter<'_>, catalog: &Catalog, parts: Fields<'_>, names: Option<&Site>) -> fmt::Result {
    f.write_char(if names.is_some() { '{' } else { '[' })?;
    let mut separator = "";
    for (slot, datum) in parts {
        f.write_str(separator)?;
        separator = ",";
        if let Some(site) = names {
            write_json_string(f, site.field_name(slot))?;
            f.write_char(':')?;
        }
        write_datum(f, catalog, datum)?;
    }
    if parts.is_cut() {
        write!(f, "{separator}\"…\"{}", if names.is_some() { ":null" } else { "" })?;
    }
    f.write_char(if names.is_some() { '}' } else { ']' })
}
