//! What is known of a site when the program is compiled.

use aftertrace_core::trace::{Level, SiteKind};
use aftertrace_core::wire::site::{Entry, FieldEntry};

/// The description of a site. [`Site`](aftertrace_core::trace::Site) says what each member means.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Meta<'a> {
    pub kind: SiteKind,
    pub name: Name<'a>,
    pub target: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub level: Level,
    pub untimed: bool,
    /// 0 for none.
    pub slow_ns: u64,
    /// 0 for none.
    pub stuck_ns: u64,
    pub number: u64,
    pub fields: &'a [FieldMeta<'a>],
}

/// The description of a field. [`Field`](aftertrace_core::trace::Field) says what each member means.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct FieldMeta<'a> {
    pub name: &'a str,
    pub type_name: &'a str,
    pub number: u64,
    pub size: u64,
}

/// A site's name.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// This text.
    Literal(&'a str),
    /// The path of the function around an item, whose `type_name` this returns.
    Inner(fn() -> &'static str),
}

impl<'a> Meta<'a> {
    /// A function at level `info`, with nothing else said.
    pub const BLANK: Meta<'static> = Meta {
        kind: SiteKind::Function,
        name: Name::Literal(""),
        target: "",
        file: "",
        line: 0,
        level: Level::Info,
        untimed: false,
        slow_ns: 0,
        stuck_ns: 0,
        number: 0,
        fields: &[],
    };

    /// The site's entry in the table.
    pub(crate) fn entry(&self) -> Entry<&'a str, impl Iterator<Item = FieldEntry<&'a str>> + Clone + use<'a>> {
        let field = |&FieldMeta { name, type_name, number, size }| FieldEntry { name, type_name, number, size };
        let Meta { target, file, line, untimed, slow_ns, stuck_ns, number, .. } = *self;
        let (kind, level, name, fields) =
            (self.kind as u8, self.level as u8, self.name.get(), self.fields.iter().map(field));
        Entry { kind, level, untimed, line, slow_ns, stuck_ns, number, name, target, file, fields }
    }
}

impl<'a> FieldMeta<'a> {
    /// A field with only a name.
    pub const fn named(name: &'a str) -> FieldMeta<'a> {
        FieldMeta { name, type_name: "", number: 0, size: 0 }
    }
}

impl<'a> Name<'a> {
    pub(crate) fn get(self) -> &'a str {
        match self {
            Name::Literal(name) => name,
            Name::Inner(path_of_item) => {
                let path = path_of_item();
                path.rsplit_once("::").map_or(path, |(outer, _)| outer).trim_end_matches("::{{closure}}")
            }
        }
    }
}
