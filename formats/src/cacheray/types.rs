//! The types file, from which Cacheray's simulator learns the fields of each type in a trace.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};

use aftertrace_core::trace::{Catalog, Field, Site, SiteId, write_json_string};
use aftertrace_core::wire::text::prefix;
use serde::Deserialize;
use serde_json::Number;

pub(super) const SUFFIX: &str = ".types.json";
const VERSION: u64 = 4;
/// Cacheray's checker has a buffer of 256 bytes for a name. This leaves room for a suffix that makes the name unique.
const MAX_NAME: usize = 240;
/// The simulator assumes that a type ends with its last field, so trailing padding is written as a field of this name.
const PADDING: &str = "(padding)";
/// A type without fields gets one field of this name, which tells the simulator its size.
const WHOLE: &str = "(whole)";

/// The types that a trace has used so far, each under a name of its own.
#[derive(Debug, Default)]
pub(super) struct UsedTypes {
    names: HashMap<SiteId, String>,
    order: Vec<SiteId>,
    taken: HashSet<String>,
}

impl UsedTypes {
    pub(super) fn name(&mut self, catalog: &Catalog, site: SiteId) -> &str {
        self.names.entry(site).or_insert_with(|| {
            let mut name = prefix(&catalog.site(site).name, MAX_NAME).replace(char::is_control, " ");
            while !self.taken.insert(key(&name)) {
                name += &format!("#{}", site.0);
            }
            self.order.push(site);
            name
        })
    }

    pub(super) fn count(&self) -> usize {
        self.order.len()
    }

    /// How many types had to be renamed.
    pub(super) fn renamed(&self, catalog: &Catalog) -> usize {
        self.names.iter().filter(|&(&site, name)| catalog.site(site).name != *name).count()
    }

    pub(super) fn file(&self, catalog: &Catalog) -> String {
        let mut text = format!("{{\"version\": {VERSION}, \"typedefs\": [], \"unions\": [], \"structs\": [");
        for (index, &site) in self.order.iter().enumerate() {
            text += if index == 0 { "\n" } else { ",\n" };
            // Writing to a `String` cannot fail.
            let _ = write_struct(&mut text, site, &key(&self.names[&site]), catalog.site(site));
        }
        text + "\n]}\n"
    }
}

/// What the types file calls the type that a trace calls `name`.
fn key(name: &str) -> String {
    name.strip_prefix("struct.").map_or_else(|| name.to_owned(), |rest| format!("struct {rest}"))
}

fn write_struct(out: &mut String, id: SiteId, name: &str, site: &Site) -> fmt::Result {
    let mut members: Vec<_> =
        site.fields.iter().map(|field| (field.number, field.size, &*field.name, &*field.type_name)).collect();
    members.sort_by_key(|&(offset, size, ..)| (offset.saturating_add(size), offset));
    let end = members.last().map_or(0, |&(offset, size, ..)| offset.saturating_add(size));
    if end < site.number {
        members.push((end, site.number - end, if members.is_empty() { WHOLE } else { PADDING }, ""));
    }
    write!(out, "  {{\"id\": {}, \"name\": ", id.0)?;
    write_json_string(out, name)?;
    write!(out, ", \"size\": {}, \"members\": [", site.number)?;
    for (index, (offset, size, name, type_name)) in members.into_iter().enumerate() {
        write!(out, "{}\n    {{\"id\": {index}, \"memberName\": ", if index == 0 { "" } else { "," })?;
        write_json_string(out, name)?;
        out.write_str(", \"name\": ")?;
        write_json_string(out, type_name)?;
        // The simulator holds these in Java's `long` and `int`.
        write!(out, ", \"offset\": {}, \"size\": {}}}", offset.min(i64::MAX as u64), size.min(i32::MAX as u64))?;
    }
    out.write_str("]}")
}

/// The parts of a types file that the reader uses. An entry that lacks its name or its offset is skipped.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct JsonFile {
    version: u64,
    structs: Vec<JsonType>,
    typedefs: Vec<JsonType>,
}

/// A struct, one of its members, or a typedef.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct JsonType {
    name: Option<String>,
    members: Vec<JsonType>,
    member_name: Option<String>,
    offset: Option<Number>,
    size: Option<Number>,
    r#type: Option<String>,
    def: Option<String>,
}

/// The fields of the types in a types file.
#[derive(Debug, Default)]
pub(super) struct TypeTable {
    fields: HashMap<String, Vec<Field>>,
    aliases: HashMap<String, String>,
}

impl TypeTable {
    pub(super) fn parse(json: &[u8]) -> Result<TypeTable, String> {
        let file: JsonFile = serde_json::from_slice(json).map_err(|error| match json {
            // Editors do not show the mark, so the error's position alone would not explain it.
            [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                format!("the types file starts with a byte order mark, which JSON does not allow: {error}")
            }
            _ => format!("the types file is invalid: {error}"),
        })?;
        if file.version != VERSION {
            return Err(format!("the types file is not of version {VERSION}"));
        }
        let field = |member: JsonType| {
            let name = member.member_name.filter(|name| ![PADDING, WHOLE].contains(&name.as_str()))?;
            let (offset, size) = (member.offset?.as_u64()?, member.size.and_then(|size| size.as_u64()).unwrap_or(0));
            Some(Field::new(name).with_number(offset).with_type(member.name.unwrap_or_default(), size))
        };
        let fields = |json: JsonType| Some((json.name?, json.members.into_iter().filter_map(field).collect()));
        let aliases = file.typedefs.into_iter().filter_map(|json| json.r#type.zip(json.def)).collect();
        Ok(TypeTable { fields: file.structs.into_iter().filter_map(fields).collect(), aliases })
    }

    /// The fields of the type that a trace calls `name`.
    pub(super) fn fields(&self, name: &str) -> &[Field] {
        let key = key(name);
        self.fields.get(self.aliases.get(&key).unwrap_or(&key)).map_or(&[], Vec::as_slice)
    }
}
