//! The stream that a command prints its report to.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::json::SafeEscapes;
use super::screen::{Screen, TextStyle};

/// A stream, with what is known of its reader. `write!` works on it too.
pub struct Printer<'a> {
    pub stream: &'a mut dyn Write,
    pub screen: Screen,
    /// Whether the user asked for JSON in place of text.
    pub wants_json: bool,
}

impl Printer<'_> {
    pub fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> io::Result<()> {
        self.stream.write_fmt(text)
    }

    /// Writes `value` as one line of JSON.
    pub fn json(&mut self, value: impl Serialize) -> io::Result<()> {
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut *self.stream, SafeEscapes))?;
        writeln!(self)
    }

    /// Starts a section.
    pub fn heading(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.stream, "\n{}", self.screen.paint(TextStyle::Strong, text))
    }

    /// Writes indented text, wrapped at spaces to fit the screen.
    pub fn paragraph(&mut self, indent: usize, text: &str) -> io::Result<()> {
        self.hanging(&" ".repeat(indent), text)
    }

    /// Writes `lead` and then `text`. Wrapped lines are indented by the width of `lead`.
    pub fn hanging(&mut self, lead: &str, text: &str) -> io::Result<()> {
        let indent = lead.width();
        let mut used = indent;
        write!(self, "{lead}")?;
        for (index, word) in text.split(' ').enumerate() {
            if index > 0 && used + 1 + word.width() > self.screen.width {
                write!(self, "\n{:indent$}", "")?;
                used = indent;
            } else if index > 0 {
                write!(self, " ")?;
                used += 1;
            }
            write!(self, "{word}")?;
            used += word.width();
        }
        writeln!(self)
    }
}
