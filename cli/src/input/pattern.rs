//! Matching the names that people type against those in a trace.

use aftertrace_core::trace::{Catalog, Printable, SiteId, SiteKind, ThreadId};

use crate::failure::Failure;

/// The sites that `pattern` names: it matches whole `::` parts anywhere in a name, and `*` matches any text.
pub fn sites(catalog: &Catalog, pattern: &str) -> Result<Vec<SiteId>, Failure> {
    use SiteKind::{Async, Event, Function, Scope, Span, Type};
    let named =
        || catalog.sites().filter(|(_, site)| matches!(site.kind, Function | Scope | Async | Span | Event | Type));
    let parts = format!("*::{}::*", pattern.trim());
    let found: Vec<_> =
        named().filter(|(_, site)| glob(&parts, &format!("::{}::", site.name))).map(|(id, _)| id).collect();
    if found.is_empty() {
        return Err(not_found("nothing in the trace is named", pattern, named().map(|(_, site)| site.name.as_str())));
    }
    Ok(found)
}

/// The threads that `pattern` names: by number, failing that by system id, failing that by name.
pub fn threads(catalog: &Catalog, pattern: &str) -> Result<Vec<ThreadId>, Failure> {
    let number = pattern.trim().parse::<u64>().ok();
    let mut found: [Vec<ThreadId>; 3] = Default::default();
    for (id, thread) in catalog.threads() {
        let ways = [Some(thread.number) == number, Some(thread.tid) == number, glob(pattern.trim(), &thread.name)];
        found.iter_mut().zip(ways).filter(|(_, matched)| *matched).for_each(|(ids, _)| ids.push(id));
    }
    found.into_iter().find(|ids| !ids.is_empty()).ok_or_else(|| {
        not_found("no thread in the trace is", pattern, catalog.threads().map(|(_, thread)| thread.name.as_str()))
    })
}

fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

fn not_found<'a>(problem: &str, typed: &str, names: impl Iterator<Item = &'a str>) -> Failure {
    const ALIKE: f64 = 0.6;
    let wanted = typed.trim().to_lowercase();
    let likeness = |name: &str| {
        let name: String = name.chars().take(256).flat_map(char::to_lowercase).collect();
        let tails = name.match_indices("::").map(|(at, _)| &name[at + 2..]).chain([name.as_str()]);
        let floor = if name.contains(&wanted) { ALIKE } else { 0.0 };
        tails.map(|tail| strsim::normalized_damerau_levenshtein(&wanted, tail)).fold(floor, f64::max)
    };
    let best = names.map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)));
    let hint = best.filter(|best| best.0 >= ALIKE).map(|(_, name)| format!("; did you mean `{}`?", Printable(name)));
    Failure::NotFound(format!("{problem} `{}`{}", Printable(typed), hint.unwrap_or_default()))
}
