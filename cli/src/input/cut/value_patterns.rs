//! What `--where` and `--grep` look for in a record's values.

use std::fmt::Write as _;
use std::str::FromStr;

use aftertrace_core::trace::{Catalog, Datum, Fields, Printable, Site};
use aftertrace_core::units::parse_duration;

use crate::input::pattern::glob;

/// `FIELD=VALUE`.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldPattern {
    /// The field's name. Dots may lead into structs.
    pub field: String,
    pub value: String,
}

impl FromStr for FieldPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<FieldPattern, String> {
        let (field, value) = text.split_once('=').ok_or("it has no `=`; write FIELD=VALUE, such as `id=7`")?;
        let (field, value) = (field.trim(), value.strip_prefix('=').unwrap_or(value).trim());
        if field.is_empty() {
            return Err("it names no field; write FIELD=VALUE, or look in all fields with --grep".into());
        }
        if field.ends_with(['!', '<', '>', '~']) {
            return Err("`=` is the only comparison; in the value, `*` matches any text".into());
        }
        if value.is_empty() {
            return Err(format!(
                "it has no value; `{0}=*` is any value, and `{0}=\"\"` an empty one",
                Printable(field)
            ));
        }
        Ok(FieldPattern { field: field.to_owned(), value: unquoted(value).to_owned() })
    }
}

impl FieldPattern {
    /// Whether one of `fields`, which `site` names, has the value. `buffer` is scratch space.
    pub fn matches(&self, catalog: &Catalog, site: &Site, fields: Fields<'_>, buffer: &mut String) -> bool {
        self.matches_at(&self.field, catalog, site, fields, buffer)
    }

    fn matches_at(&self, path: &str, catalog: &Catalog, site: &Site, fields: Fields<'_>, buffer: &mut String) -> bool {
        fields.iter().any(|(slot, datum)| match path.strip_prefix(site.field_name(slot)) {
            Some("") => self.is_value(catalog, datum, buffer),
            Some(rest) => rest.strip_prefix('.').is_some_and(|rest| self.is_inside(rest, catalog, datum, buffer)),
            None => false,
        })
    }

    /// Whether `datum` is or holds a struct that has the value at `path`.
    fn is_inside(&self, path: &str, catalog: &Catalog, datum: Datum<'_>, buffer: &mut String) -> bool {
        let is_own = matches!(datum, Datum::Struct(shape, parts) | Datum::Variant(shape, parts)
            if self.matches_at(path, catalog, catalog.site(shape), parts, buffer));
        is_own || contents(catalog, datum).iter().any(|(_, part)| self.is_inside(path, catalog, part, buffer))
    }

    fn is_value(&self, catalog: &Catalog, datum: Datum<'_>, buffer: &mut String) -> bool {
        let is_equal = match datum {
            // The recorder cuts long text short, and someone who has the whole value must still find it.
            Datum::Str(text) | Datum::Formatted(text) if text.cut => {
                let kept = text.bytes.strip_prefix(b"\"").unwrap_or(text.bytes);
                !kept.is_empty() && self.value.as_bytes().starts_with(kept)
            }
            Datum::F32(number) => self.value.parse() == Ok(number),
            Datum::F64(number) => self.value.parse() == Ok(number),
            Datum::Duration(time) => parse_duration(&self.value) == Ok(time),
            Datum::Variant(shape, _) => catalog.site(shape).name == self.value,
            _ => false,
        };
        buffer.clear();
        write_plain(buffer, catalog, datum);
        // What `Debug` printed for a string or an `Option` is found without the quotes or the `Some`.
        let inner = buffer.strip_prefix("Some(").and_then(|inner| inner.strip_suffix(')')).unwrap_or(buffer);
        is_equal
            || [buffer.as_str(), unquoted(inner)].iter().any(|text| glob(&self.value, text))
            || contents(catalog, datum).iter().any(|(_, part)| self.is_value(catalog, part, buffer))
    }
}

/// The items of a list, or the one value inside a wrapper such as `Some(7)`, `Ok(7)` or `UserId(7)`.
fn contents<'a>(catalog: &Catalog, datum: Datum<'a>) -> Fields<'a> {
    match datum {
        Datum::Some(parts) | Datum::Array(parts) => parts,
        Datum::Struct(shape, parts) | Datum::Variant(shape, parts) if matches!(&catalog.site(shape).fields[..], [only] if only.name == "0") => {
            parts
        }
        _ => Fields::EMPTY,
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

/// Adds a value as reports print it, except that text has no quotes or escapes.
fn write_plain(buffer: &mut String, catalog: &Catalog, datum: Datum<'_>) {
    match datum {
        Datum::Str(text) | Datum::Formatted(text) | Datum::Bytes(text) => buffer.push_str(&text.to_str()),
        // Writing to a `String` cannot fail.
        _ => drop(write!(buffer, "{}", datum.display(catalog))),
    }
}

/// Text to look for anywhere in a name or a value.
#[derive(Clone, Debug, PartialEq)]
pub struct TextPattern {
    /// The text between two `*`.
    pattern: String,
    ignores_case: bool,
}

impl FromStr for TextPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<TextPattern, &'static str> {
        if text.is_empty() {
            return Err("the text is empty, so everything would match");
        }
        Ok(TextPattern { pattern: format!("*{text}*"), ignores_case: text == text.to_lowercase() })
    }
}

impl TextPattern {
    pub fn typed(&self) -> &str {
        &self.pattern[1..self.pattern.len() - 1]
    }

    pub fn is_in_name(&self, site: &Site) -> bool {
        self.is_in(&mut site.name.clone())
    }

    /// Whether one of `fields`, which `site` names, has the text. `buffer` is scratch space.
    pub fn is_in_values(&self, catalog: &Catalog, site: &Site, fields: Fields<'_>, buffer: &mut String) -> bool {
        fields.iter().any(|(slot, datum)| {
            buffer.clear();
            // Text copied from a report may include the field's name.
            if self.pattern.contains('=') {
                buffer.extend([site.field_name(slot), "="]);
                if let (Datum::Str(_), true) = (datum, self.pattern.contains("=\"")) {
                    buffer.push_str(&datum.display(catalog).to_string());
                    return self.is_in(buffer);
                }
            }
            write_plain(buffer, catalog, datum);
            self.is_in(buffer)
        })
    }

    fn is_in(&self, text: &mut String) -> bool {
        match (self.ignores_case, text.is_ascii()) {
            (true, true) => text.make_ascii_lowercase(),
            (true, false) => *text = text.to_lowercase(),
            (false, _) => {}
        }
        glob(&self.pattern, text)
    }
}
