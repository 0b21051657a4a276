//! Names from a trace, made safe and short enough to print.

use std::path::Path;

use aftertrace_core::trace::{Catalog, Fields, LossCause, Printable, Site, SiteId, ThreadId};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::units::plural;

/// `name(id=7)`, or the bare name.
pub fn call_text(catalog: &Catalog, site: SiteId, fields: Fields<'_>) -> String {
    let name = Printable(&catalog.site(site).name);
    if fields.is_empty() { name.to_string() } else { format!("{name}({})", fields.display(catalog, site)) }
}

/// `thread 2 (worker)`.
pub fn thread_text(catalog: &Catalog, thread: ThreadId) -> String {
    let thread = catalog.thread(thread);
    format!("thread {}", thread_label(thread.number, &thread.name))
}

/// `2 (worker)`, or the bare number.
pub fn thread_label(number: u64, name: &str) -> String {
    if name.is_empty() { number.to_string() } else { format!("{number} ({})", Printable(name)) }
}

/// `src/cart.rs:12`, as far as it is known.
pub fn location(site: &Site) -> Option<String> {
    let line = if site.line == 0 { String::new() } else { format!(":{}", site.line) };
    (!site.file.is_empty()).then(|| format!("{}{line}", Printable(&site.file)))
}

/// `lost 3 records (overwritten)`. A `count` of 0 is unknown.
pub fn loss_text(count: u64, cause: LossCause) -> String {
    let records = if count == 0 { "some records".to_owned() } else { plural(count, "record") };
    format!("lost {records} ({})", cause.name())
}

pub fn path_text(path: &Path) -> String {
    Printable(&path.to_string_lossy()).to_string()
}

/// Quotes `word` for a POSIX shell, so that a printed command can be pasted.
pub fn shell_word(word: &str) -> String {
    let word = Printable(word).to_string();
    let plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-:+,@".contains(c));
    if plain { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// Shortens a printable name or path to `width` columns from the left, at a separator if there is one. Its indent stays.
pub fn fit_name(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.to_owned();
    }
    let indent = (name.len() - name.trim_start_matches(' ').len()).min(width / 2);
    let mut used = indent + 1;
    let fitting = name.char_indices().rev().take_while(|&(_, character)| {
        used += character.width().unwrap_or(0);
        used <= width
    });
    let tail = fitting.last().map_or("", |(at, _)| &name[at..]).trim_start_matches(' ');
    let separator = tail.find("::").or_else(|| tail.find('/')).filter(|&at| at <= tail.len() / 2);
    format!("{:indent$}…{}", "", &tail[separator.unwrap_or(0)..])
}
