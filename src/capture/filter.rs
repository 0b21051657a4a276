//! Which sites record: levels by target, in the syntax of `RUST_LOG`.

use std::str::FromStr;

use aftertrace_core::trace::{Level, Printable};

/// A parsed filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    text: String,
    /// Each directive's path prefix and most verbose level (`None` is `off`), shortest prefix first. The last directive
    /// that matches decides.
    directives: Vec<(String, Option<Level>)>,
}

impl Filter {
    /// Whether a site at `level` is recorded. `path` is the site's target or its full name.
    pub(crate) fn enables(&self, path: &str, level: Level) -> bool {
        let directive = self.directives.iter().rfind(|(start, _)| path.starts_with(start));
        directive.is_some_and(|&(_, most)| Some(level) <= most)
    }

    /// The most verbose level at which anything records.
    pub(crate) fn most_verbose(&self) -> Option<Level> {
        self.directives.iter().filter_map(|&(_, most)| most).max()
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }
}

impl Default for Filter {
    fn default() -> Filter {
        Filter { text: Level::Info.name().to_owned(), directives: vec![(String::new(), Some(Level::Info))] }
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Filter, String> {
        let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
        let mut directives = parts.map(directive).collect::<Result<Vec<_>, _>>()?;
        if directives.is_empty() {
            return Ok(Filter::default());
        }
        directives.sort_by_key(|(start, _)| start.len());
        Ok(Filter { text: text.trim().to_owned(), directives })
    }
}

fn directive(text: &str) -> Result<(String, Option<Level>), String> {
    let parsed = match text.split_once('=') {
        Some((target, name)) => level(name.trim()).map(|level| (target.trim(), level)),
        None => Some(level(text).map_or((text, Some(Level::Trace)), |level| ("", level))),
    };
    let is_path = |target: &str| target.chars().all(|c| c.is_alphanumeric() || "_:.-<>".contains(c));
    match parsed {
        Some((target, level)) if is_path(target) => Ok((target.to_owned(), level)),
        _ => Err(format!(
            "`{}` is not LEVEL, TARGET or TARGET=LEVEL; the levels are off, error, warn, info, debug and trace, and \
             commas separate the parts, as in `info,shop=debug,hyper=off`",
            Printable(text)
        )),
    }
}

/// The level with this name or number; the inner `None` is `off`.
fn level(name: &str) -> Option<Option<Level>> {
    let name = if name.eq_ignore_ascii_case("warning") { "warn" } else { name };
    let is = |level: &Option<Level>| {
        name.eq_ignore_ascii_case(level.map_or("off", Level::name))
            || name.parse() == Ok(level.map_or(0, |level| level as u8))
    };
    Level::ALL.map(Some).into_iter().chain([None]).find(is)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_decides() {
        let filter: Filter = " shop::db = OFF, warn ,shop=debug,hyper,".parse().unwrap();
        assert!(filter.enables("shop::cart", Level::Debug) && !filter.enables("shop::cart", Level::Trace));
        assert!(!filter.enables("shop::db::pool", Level::Error));
        assert!(filter.enables("other", Level::Warn) && !filter.enables("other", Level::Info));
        assert!(filter.enables("hyper", Level::Trace));
    }

    #[test]
    fn targets_that_are_not_named_are_off() {
        assert!(!"shop=debug".parse::<Filter>().unwrap().enables("other", Level::Error));
        assert_eq!(" ".parse(), Ok(Filter::default()));
    }

    #[test]
    fn mistakes_are_named() {
        for text in ["shop=loud", "shop[span]=info", "shop debug", "a=b=c", "info;shop=debug", "info/regex"] {
            assert!(text.parse::<Filter>().unwrap_err().starts_with(&format!("`{text}` is not LEVEL")), "{text}");
        }
    }
}
