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
    /// Parses the parts of `text` that are valid, and returns the filter with a message for each other part. There is
    /// no filter if every part is invalid.
    pub(crate) fn parse_valid_parts(text: &str) -> (Option<Filter>, Vec<String>) {
        let (mut valid, mut directives, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        for part in parts(text) {
            match directive(part) {
                Ok(directive) => {
                    valid.push(part);
                    directives.push(directive);
                }
                Err(problem) => problems.push(problem),
            }
        }
        if directives.is_empty() {
            return (problems.is_empty().then(Filter::default), problems);
        }
        directives.sort_by_key(|(prefix, _)| prefix.len());
        let text = if problems.is_empty() { text.trim().to_owned() } else { valid.join(",") };
        (Some(Filter { text, directives }), problems)
    }

    /// Whether a site at `level` is recorded. As in `RUST_LOG`, a directive matches any target that starts with it.
    pub(crate) fn enables(&self, target: &str, level: Level) -> bool {
        self.decide(level, |prefix| target.starts_with(prefix))
    }

    /// As [`enables`](Self::enables), for a function whose full `name` starts with its `target`. Beyond the target, a
    /// directive must match whole words of the name: `Cart::add` does not match `Cart::address`.
    pub(crate) fn enables_function(&self, target: &str, name: &str, level: Level) -> bool {
        let in_word = |character: char| character.is_alphanumeric() || character == '_';
        self.decide(level, |prefix| {
            let ends_at_boundary = |rest: &str| !(prefix.ends_with(in_word) && rest.starts_with(in_word));
            target.starts_with(prefix) || name.strip_prefix(prefix).is_some_and(ends_at_boundary)
        })
    }

    fn decide(&self, level: Level, matches: impl Fn(&str) -> bool) -> bool {
        self.directives.iter().rfind(|(prefix, _)| matches(prefix)).is_some_and(|&(_, most)| Some(level) <= most)
    }

    /// A warning if the filter has no bare level, but has a bare target that looks like a misspelt level. That is valid
    /// syntax, and switches everything else off.
    pub(crate) fn likely_mistake(&self) -> Option<String> {
        if self.directives.iter().any(|(prefix, _)| prefix.is_empty()) {
            return None;
        }
        parts(&self.text).filter(|part| !part.contains('=')).find_map(|part| {
            let mut names = Level::ALL.map(Level::name).into_iter().chain(["off"]);
            let name = names.find(|name| resembles(&part.to_ascii_lowercase(), name))?;
            Some(format!(
                "the filter takes `{part}` for a target, so all other targets are off; did you mean the level \
                 `{name}`? If it is a target, write `{part}=trace`",
                part = Printable(part)
            ))
        })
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
        let (filter, problems) = Filter::parse_valid_parts(text);
        problems.into_iter().next().map_or_else(|| Ok(filter.unwrap_or_default()), Err)
    }
}

/// Splits a filter at its commas, except those in the brackets of a span directive such as `app[{a,b}]=debug`.
fn parts(text: &str) -> impl Iterator<Item = &str> {
    let mut pieces = text.split_inclusive(['[', ']']).peekable();
    let mut in_brackets = false;
    let is_separator = move |character| {
        if matches!(character, '[' | ']') {
            pieces.next();
            in_brackets = character == '[' && pieces.peek().is_some_and(|piece| piece.ends_with(']'));
        }
        character == ',' && !in_brackets
    };
    text.split(is_separator).map(str::trim).filter(|part| !part.is_empty())
}

fn directive(text: &str) -> Result<(String, Option<Level>), String> {
    // These are mistakes for `info,shop=debug`, or `env_logger`'s `info/regex`.
    let follows_level = |separators: &[char]| text.split_once(separators).is_some_and(|(it, _)| level(it).is_some());
    let parsed = match text.split_once('=').map(|(target, name)| (target.trim(), name.trim())) {
        Some(("", "")) => None,
        Some((target, _)) if target.contains([';', ' ']) && follows_level(&[';', ' ']) => None,
        Some((target, "")) => Some((target, Some(Level::Trace))),
        Some((target, name)) => level(name).map(|level| (target, level)),
        None if text.contains([';', ' ']) || follows_level(&['/']) => None,
        None => Some(level(text).map_or((text, Some(Level::Trace)), |level| ("", level))),
    };
    let is_target = |target: &str| !target.contains(|c: char| c.is_control() || "[]\"'".contains(c));
    match parsed {
        Some((target, level)) if is_target(target) => Ok((target.to_owned(), level)),
        _ => Err(format!(
            "`{}` is not LEVEL, TARGET or TARGET=LEVEL; the levels are off, error, warn, info, debug and trace, and \
             commas separate the parts, as in `info,shop=debug,hyper=off`",
            Printable(text)
        )),
    }
}

/// Whether `word` abbreviates `name`, or differs from it by one wrong, missing, extra or swapped letter.
fn resembles(word: &str, name: &str) -> bool {
    let same = word.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
    match (&word.as_bytes()[same..], &name.as_bytes()[same..]) {
        ([], missing) => same >= 3 || missing.len() == 1,
        ([a, b, rest @ ..], [c, d, expected @ ..]) if (a, b) == (d, c) && rest == expected => true,
        ([_, rest @ ..], expected) if rest == expected => true,
        (word @ [_, rest @ ..], [_, expected @ ..]) => rest == expected || word == expected,
        (_, []) => false,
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

    #[test]
    fn invalid_parts_are_left_out_and_the_others_hold() {
        let (filter, problems) = Filter::parse_valid_parts("warn,app[span{a,b,c}]=trace,open[=info,shop=off,x[y]");
        assert_eq!(filter, "warn,shop=off".parse().ok());
        let named: Vec<_> = problems.iter().filter_map(|problem| problem.split('`').nth(1)).collect();
        assert_eq!(named, ["app[span{a,b,c}]=trace", "open[=info", "x[y]"]);
        assert_eq!(Filter::parse_valid_parts("shop=loud").0, None);
    }

    #[test]
    fn a_function_matches_by_whole_words_and_a_target_by_prefix() {
        let is_on = |filter: &str, name: &str| {
            let filter: Filter = format!("info,{filter}=off").parse().unwrap();
            filter.enables_function("shop::carts", &format!("shop::carts::{name}"), Level::Info)
        };
        for name in ["Cart::address", "Cart::add_coupon", "Cart::add2"] {
            assert!(is_on("shop::carts::Cart::add", name), "{name}");
        }
        assert!(is_on("shop::carts::Cart", "CartItem::add"));
        for filter in ["sh", "shop::cart", "shop::carts::", "shop::carts::Cart", "shop::carts::Cart::add"] {
            assert!(!is_on(filter, "Cart::add"), "{filter}");
        }
        assert!(!is_on("shop::carts::Cart", "Cart<T>::add"));
    }

    #[test]
    fn targets_parse_and_match_as_in_env_filter() {
        use tracing_subscriber::EnvFilter;
        let texts = ["shop=", "api/v1=debug", "api/v1", "a.b@c+d=warn", "my app=debug", "error/page=2", "é=INFO,3"];
        for text in texts {
            // `EnvFilter` prints each directive with an explicit level, which `Targets` can apply to a bare target.
            let reference = EnvFilter::builder().parse(text).unwrap().to_string();
            let reference: tracing_subscriber::filter::Targets = reference.parse().unwrap();
            let filter: Filter = text.parse().unwrap();
            for target in ["shop", "shopping", "api/v1/users", "api", "a.b@c+d", "my app", "error/page", "é"] {
                for level in Level::ALL {
                    let expected = reference.would_enable(target, &level.name().parse().unwrap());
                    assert_eq!(filter.enables(target, level), expected, "{text}: {target} at {level:?}");
                }
            }
        }
    }

    #[test]
    fn a_misspelt_level_is_pointed_out() {
        let likely = |text: &str| Some(text.parse::<Filter>().unwrap().likely_mistake()?.split('`').nth(3)?.to_owned());
        let mistakes = [("inof", "info"), ("DEBG", "debug"), ("err", "error"), ("traces", "trace"), ("of", "off")];
        for (text, level) in mistakes.into_iter().chain([("hyper=off,wern", "warn")]) {
            assert_eq!(likely(text).as_deref(), Some(level), "{text}");
        }
        for text in ["info", "shop", "tracing", "inof=trace", "info,warp", "in", "off="] {
            assert_eq!(likely(text), None, "{text}");
        }
    }
}
