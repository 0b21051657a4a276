//! JSON objects with their keys in a fixed order, and text that is safe in a terminal.

use std::fmt::{self, Display, Write};

use aftertrace_core::trace::{Catalog, Fields, Site, SiteId, ThreadId, write_json_string};

/// A JSON object in the making. Writing to a `String` cannot fail, so those results are dropped.
#[derive(Clone)]
#[must_use]
pub struct Object(String);

impl Object {
    pub fn new() -> Object {
        Object(String::with_capacity(192))
    }

    fn key(&mut self, key: &str) -> &mut String {
        self.0.extend([if self.0.is_empty() { "\"" } else { ",\"" }, key, "\":"]);
        &mut self.0
    }

    /// Adds a value that displays as JSON.
    pub fn raw(mut self, key: &str, value: impl Display) -> Object {
        let _ = write!(self.key(key), "{value}");
        self
    }

    pub fn text(mut self, key: &str, value: &str) -> Object {
        let _ = write_json_string(self.key(key), value);
        self
    }

    /// Adds a value that displays as JSON, or `null`.
    pub fn nullable(self, key: &str, value: Option<impl Display>) -> Object {
        match value {
            Some(value) => self.raw(key, value),
            None => self.raw(key, "null"),
        }
    }

    /// Adds the text if there is one.
    pub fn maybe_text(self, key: &str, value: Option<&str>) -> Object {
        value.into_iter().fold(self, |object, value| object.text(key, value))
    }

    pub fn list(mut self, key: &str, items: impl IntoIterator<Item = impl Display>) -> Object {
        self.key(key).push('[');
        for (index, item) in items.into_iter().enumerate() {
            let _ = write!(self.0, "{}{item}", if index == 0 { "" } else { "," });
        }
        self.0.push(']');
        self
    }

    pub fn thread(self, catalog: &Catalog, thread: ThreadId) -> Object {
        let thread = catalog.thread(thread);
        self.raw("thread", thread.number).raw("tid", thread.tid)
    }

    /// Adds a site's name and where it is.
    pub fn site(self, site: &Site) -> Object {
        self.text("name", &site.name).text("file", &site.file).raw("line", site.line)
    }

    pub fn fields(self, catalog: &Catalog, site: SiteId, fields: Fields<'_>) -> Object {
        self.raw("fields", fields.json(catalog, site))
    }
}

impl Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0)
    }
}

/// Displays text as a JSON string.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_json_string(f, self.0)
    }
}
