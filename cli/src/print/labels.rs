//! Telling apart the sites that share a name. Such a site's label is `name@place`, which `--name` reads back.

use std::collections::{HashMap, HashSet};

use aftertrace_core::trace::{Catalog, Site, SiteId, SiteKind};

/// A longer end of a path is no help to a reader, so the whole path is shown instead.
const MOST_PATH_PARTS: usize = 8;

/// A copy of `catalog` in which each site's name is its label.
pub fn labelled(catalog: &Catalog) -> Catalog {
    use SiteKind::{Async, Event, Function, Scope, Span};
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for (id, site) in catalog.sites() {
        // The `tracing` events of a module are all named after it, and their messages tell them apart.
        let has_own_name = site.kind == Event && site.name != site.target;
        if has_own_name || matches!(site.kind, Function | Scope | Async | Span) {
            by_name.entry((site.kind == Event, &site.name)).or_default().push((id, site));
        }
    }
    let mut copy = catalog.clone();
    for namesakes in by_name.values().filter(|namesakes| namesakes.len() > 1) {
        for (&(id, site), place) in namesakes.iter().zip(places(namesakes)).filter(|(_, place)| !place.is_empty()) {
            let mut site = site.clone();
            site.name = format!("{}@{place}", site.name);
            copy.set_site(id, site);
        }
    }
    copy
}

/// Each site's file and line, or its target if that tells more of them apart. It is empty if neither differs.
fn places(namesakes: &[(SiteId, &Site)]) -> Vec<String> {
    let each = |place: &dyn Fn(&Site) -> String| namesakes.iter().map(|(_, site)| place(site)).collect::<Vec<_>>();
    let distinct = |places: &[String]| places.iter().collect::<HashSet<_>>().len();
    let files = |parts| distinct(&each(&|site| path_end(&site.file, parts).to_owned()));
    let all_files = files(usize::MAX);
    let parts = (1..=MOST_PATH_PARTS).find(|&parts| files(parts) == all_files).unwrap_or(usize::MAX);
    let lines = each(&|site| match (path_end(&site.file, parts), site.line) {
        (file @ "", _) | (file, 0) => file.to_owned(),
        (file, line) => format!("{file}:{line}"),
    });
    let targets = each(&|site| site.target.clone());
    match (distinct(&lines), distinct(&targets)) {
        (1, 1) => Vec::new(),
        (by_line, by_target) if by_target > by_line => targets,
        _ => lines,
    }
}

/// The last `parts` parts of `path`, where `parts` is at least 1.
fn path_end(path: &str, parts: usize) -> &str {
    path.rmatch_indices(['/', '\\']).nth(parts - 1).map_or(path, |(at, _)| &path[at + 1..])
}

/// Keeps a [`labelled`] catalog up to date for a report that prints while it reads.
pub struct GrowingLabels(pub Catalog);

impl GrowingLabels {
    /// The labels stay the same unless the file has grown since they were made.
    pub fn update(&mut self, catalog: &Catalog) -> &Catalog {
        let sizes = |catalog: &Catalog| (catalog.sites().size_hint().1, catalog.threads().len());
        let ((sites, threads), (known_sites, known_threads)) = (sizes(catalog), sizes(&self.0));
        if sites > known_sites || threads > known_threads {
            self.0 = labelled(catalog);
        }
        &self.0
    }
}
