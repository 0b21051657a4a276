//! Lists of field names with wildcards, such as `password,*token`.

use std::str::FromStr;

use crate::units::BadValue;

/// What stands for a value that has been redacted.
pub const PLACEHOLDER: &str = "<redacted>";

/// How many ends of a dotted name are tried, so that matching takes time linear in the name.
const MOST_PARTS: usize = 64;

/// Patterns for the names of fields. `*` matches any text, and ASCII case does not matter.
///
/// A pattern matches a whole name, or its end after a dot: `password` matches `db.password`, but not `password_hint`.
/// Matching does not allocate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NamePatterns(Vec<String>);

impl FromStr for NamePatterns {
    type Err = BadValue;

    /// Parses patterns that commas separate.
    fn from_str(text: &str) -> Result<NamePatterns, BadValue> {
        let patterns = text.split(',').map(|pattern| pattern.trim().trim_matches(['"', '\'']));
        let patterns: Vec<_> = patterns.filter(|pattern| !pattern.is_empty()).map(str::to_owned).collect();
        // Such a pattern is a mistake that would match nothing, and so would leave the secret in place.
        let is_mistaken = |c: char| c.is_whitespace() || ";=|?^$\\[]".contains(c);
        if patterns.is_empty() || patterns.iter().any(|it| it.contains(is_mistaken) || it.starts_with('.')) {
            let accepted =
                "a list of field names with commas between them, where `*` matches any text: `password,*token`";
            return Err(BadValue::new(text, accepted));
        }
        Ok(NamePatterns(patterns))
    }
}

impl NamePatterns {
    /// The list that matches every name.
    pub fn everything() -> NamePatterns {
        NamePatterns(vec!["*".to_owned()])
    }

    /// Whether any pattern matches `name`.
    pub fn matches(&self, name: &str) -> bool {
        self.matching(name).next().is_some()
    }

    /// Whether a match may start in the field `name`, and end there or in a field inside it. Every match of a path
    /// starts in a field of which this is true.
    pub fn may_match_from(&self, name: &str) -> bool {
        self.iter().any(|pattern| {
            // This much of the pattern has to match within one part of a dotted path.
            let stars = pattern.len() - pattern.trim_start_matches('*').len();
            let end = pattern[stars..]
                .find(['.', '*'])
                .map(|at| stars + at + usize::from(pattern[stars + at..].starts_with('*')));
            let start = &pattern[..end.unwrap_or(pattern.len())];
            name.split('.').any(|part| wildcard_match(start, part, u8::eq_ignore_ascii_case))
        })
    }

    /// The patterns that match `name`.
    pub fn matching<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        let ends = name.rmatch_indices('.').map(|(dot, _)| &name[dot + 1..]).take(MOST_PARTS).chain([name]);
        self.iter()
            .filter(move |pattern| ends.clone().any(|end| wildcard_match(pattern, end, u8::eq_ignore_ascii_case)))
    }

    /// The patterns, as they were written.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Joins several lists.
impl FromIterator<NamePatterns> for NamePatterns {
    fn from_iter<I: IntoIterator<Item = NamePatterns>>(lists: I) -> NamePatterns {
        NamePatterns(lists.into_iter().flat_map(|list| list.0).collect())
    }
}

/// Whether `pattern`, in which `*` matches any text, matches all of `text`. `same` compares two bytes.
pub fn wildcard_match(pattern: &str, text: &str, same: impl Fn(&u8, &u8) -> bool) -> bool {
    let equal =
        |piece: &[u8], part: &[u8]| piece.len() == part.len() && piece.iter().zip(part).all(|(a, b)| same(a, b));
    let (mut pieces, text) = (pattern.as_bytes().split(|&byte| byte == b'*'), text.as_bytes());
    let first = pieces.next().unwrap_or_default();
    let Some(last) = pieces.next_back() else { return equal(first, text) };
    let Some(end) = text.len().checked_sub(last.len()).filter(|&end| end >= first.len()) else { return false };
    // Taking the earliest place for each piece leaves the most text for the others.
    let skip_past = |from: usize, piece: &[u8]| {
        Some(from + text[from..end].windows(piece.len()).position(|part| equal(piece, part))? + piece.len())
    };
    equal(first, &text[..first.len()])
        && equal(last, &text[end..])
        && pieces.filter(|piece| !piece.is_empty()).try_fold(first.len(), skip_past).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_a_name_or_its_end_after_a_dot() {
        let patterns: NamePatterns = " password, *token ,card.n*r,".parse().unwrap();
        for name in ["password", "Password", "db.password", "token", "http.AccessToken", "order.card.number", "card.nr"]
        {
            assert!(patterns.matches(name), "{name}");
        }
        for name in ["", "password_hint", "old_password", "tokens", "number", "discard.number"] {
            assert!(!patterns.matches(name), "{name}");
        }
        assert!(patterns.matches(&("a.".repeat(1000) + "password")));
    }

    #[test]
    fn every_match_of_a_path_starts_in_a_field_that_is_known_beforehand() {
        let words = |letters: &'static [u8], longest| {
            let spell = move |length, n: usize| {
                (0..length).map(move |at| char::from(letters[n / letters.len().pow(at) % letters.len()]))
            };
            (1..=longest).flat_map(move |length| {
                (0..letters.len().pow(length)).map(move |n| String::from_iter(spell(length, n)))
            })
        };
        for patterns in words(b"ab.*", 4).filter_map(|text| text.parse::<NamePatterns>().ok()) {
            for path in words(b"ab.", 5).filter(|path| patterns.matches(path)) {
                // The fields from there on must be enough for the match, since the outer ones are not known.
                let mut starts = path.match_indices('.').map(|(dot, _)| &path[dot + 1..]).chain([&*path]);
                let is_start =
                    |end: &str| patterns.may_match_from(end.split('.').next().unwrap()) && patterns.matches(end);
                assert!(starts.any(is_start), "{patterns:?} {path}");
            }
        }
        assert!(!"card.number,*token".parse::<NamePatterns>().unwrap().may_match_from("number"));
    }

    #[test]
    fn pieces_do_not_overlap() {
        for (pattern, text, expected) in [
            ("a*a", "a", false),
            ("a*a", "aa", true),
            ("*ab*ba*", "aba", false),
            ("**é*", "café", true),
            ("*", "", true),
        ] {
            assert_eq!(wildcard_match(pattern, text, u8::eq), expected, "{pattern} {text}");
        }
    }

    #[test]
    fn a_list_that_would_match_nothing_is_refused() {
        for text in ["", " , ", "password token", "password;token", "password=hunter2", ".*token", "pass|token"] {
            assert!(text.parse::<NamePatterns>().unwrap_err().to_string().contains("`password,*token`"), "{text}");
        }
    }
}
