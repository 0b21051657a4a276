//! Values as Rust would print them, safe for a terminal.

use std::fmt::{self, Display, Formatter, Write};

use super::catalog::Catalog;
use super::fields::{Datum, Fields, Text};
use super::ids::SiteId;
use super::site::Site;

const ELLIPSIS: &str = "…";

/// Displays text with an escape for each character that could control a terminal or reorder a line.
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.0.chars().any(is_unsafe_in_terminal) {
            return f.pad(self.0);
        }
        let mut escaped = String::new();
        for character in self.0.chars() {
            if is_unsafe_in_terminal(character) {
                escaped.extend(character.escape_default());
            } else {
                escaped.push(character);
            }
        }
        f.pad(&escaped)
    }
}

pub(super) fn is_unsafe_in_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays by calling a function.
pub(super) struct DisplayWith<F>(pub(super) F);

impl<F: Fn(&mut Formatter<'_>) -> fmt::Result> Display for DisplayWith<F> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0(f)
    }
}

impl Datum<'_> {
    /// Displays the value as Rust would, on one line and without control characters. `…` marks a cut.
    pub fn display(self, catalog: &Catalog) -> impl Display {
        DisplayWith(move |f: &mut Formatter<'_>| write_datum(f, catalog, self))
    }
}

impl Fields<'_> {
    /// Displays a record's values as `id=7, name="a"`.
    pub fn display(self, catalog: &Catalog, site: SiteId) -> impl Display {
        DisplayWith(move |f: &mut Formatter<'_>| write_parts(f, catalog, self, Some((catalog.site(site), "="))))
    }
}

fn write_datum(f: &mut Formatter<'_>, catalog: &Catalog, datum: Datum<'_>) -> fmt::Result {
    let ellipsis = |text: Text<'_>| if text.cut { ELLIPSIS } else { "" };
    let list = |parts| DisplayWith(move |f: &mut Formatter<'_>| write_parts(f, catalog, parts, None));
    match datum {
        Datum::Null => f.write_str("None"),
        Datum::Elided => f.write_str(ELLIPSIS),
        Datum::Bool(truth) => write!(f, "{truth}"),
        Datum::Uint(number) => write!(f, "{number}"),
        Datum::Int(number) => write!(f, "{number}"),
        Datum::Uint128(number) => write!(f, "{number}"),
        Datum::Int128(number) => write!(f, "{number}"),
        Datum::F32(number) => write!(f, "{number:?}"),
        Datum::F64(number) => write!(f, "{number:?}"),
        Datum::Char(character) => write!(f, "{character:?}"),
        Datum::Str(text) => write!(f, "{:?}{}", text.to_str(), ellipsis(text)),
        Datum::Formatted(text) => write!(f, "{}{}", Printable(&text.to_str()), ellipsis(text)),
        Datum::Bytes(text) => write!(f, "b\"{}\"{}", text.bytes.escape_ascii(), ellipsis(text)),
        Datum::Pointer(address) => write!(f, "{address:#x}"),
        Datum::Duration(time) => write!(f, "{time:?}"),
        Datum::Array(parts) => write!(f, "[{}]", list(parts)),
        Datum::Tuple(parts) if parts.iter().count() == 1 && !parts.is_cut() => write!(f, "({},)", list(parts)),
        Datum::Tuple(parts) => write!(f, "({})", list(parts)),
        Datum::Some(parts) => write!(f, "Some({})", list(parts)),
        Datum::Struct(shape, parts) | Datum::Variant(shape, parts) => {
            let shape = catalog.site(shape);
            write!(f, "{}", Printable(&shape.name))?;
            if parts.is_empty() && !parts.is_cut() {
                Ok(())
            } else if is_positional(shape) {
                write!(f, "({})", list(parts))
            } else {
                f.write_str(if shape.name.is_empty() { "{ " } else { " { " })?;
                write_parts(f, catalog, parts, Some((shape, ": ")))?;
                f.write_str(" }")
            }
        }
        Datum::Flags(shape, bits) => write_flags(f, catalog.site(shape), bits),
        Datum::Reserved(never) => never.unreachable(),
    }
}

/// Whether a struct or variant is written with parentheses.
pub(super) fn is_positional(shape: &Site) -> bool {
    shape.fields.first().is_some_and(|field| field.name.starts_with(|c: char| c.is_ascii_digit()))
}

fn write_parts(
    f: &mut Formatter<'_>,
    catalog: &Catalog,
    parts: Fields<'_>,
    names: Option<(&Site, &str)>,
) -> fmt::Result {
    let mut separator = "";
    for (slot, datum) in parts {
        f.write_str(separator)?;
        separator = ", ";
        if let Some((site, equals)) = names {
            write!(f, "{}{equals}", Printable(site.field_name(slot)))?;
        }
        write_datum(f, catalog, datum)?;
    }
    if parts.is_cut() { write!(f, "{separator}{ELLIPSIS}") } else { Ok(()) }
}

fn write_flags(f: &mut Formatter<'_>, shape: &Site, bits: u64) -> fmt::Result {
    let mut unnamed = bits;
    let mut separator = "";
    for flag in &shape.fields {
        if flag.number & unnamed != 0 && flag.number & bits == flag.number {
            write!(f, "{separator}{}", Printable(&flag.name))?;
            separator = " | ";
            unnamed &= !flag.number;
        }
    }
    match (unnamed, bits) {
        (0, 0) => f.write_char('0'),
        (0, _) => Ok(()),
        _ => write!(f, "{separator}{unnamed:#x}"),
    }
}
