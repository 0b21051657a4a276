//! Writing the names of instrumented functions into a recording.

use std::collections::{HashMap, HashSet};
use std::io::BufWriter;
use std::path::Path;

use aftertrace_core::trace::{Assembler, Batch, Catalog, Cause, Kind, Reader, Site, SiteId, SiteKind, Writer};
use aftertrace_formats::native;
use anyhow::Result;

use super::symbols::Symbols;

/// The result of writing names into a recording.
pub struct NamedRecording {
    /// Whether instrumented code had the recorder's hooks.
    pub has_hooks: bool,
    pub cause: Cause,
    /// Why some functions still go by their addresses.
    pub problems: Vec<String>,
}

/// Replaces the recording at `path` with one that has names. `root` is the workspace's folder.
pub fn name_recording(path: &Path, root: &Path) -> Result<NamedRecording> {
    // Read the whole recording first: only the complete catalog shows which functions also have `#[traced]`.
    let (mut reader, mut batch) = (aftertrace_formats::open(path)?, Batch::new());
    while reader.read(&mut batch)? {}
    let mut catalog = reader.catalog().clone();
    let (named, problems) = name_sites(&mut catalog, root);
    if !named.is_empty() {
        let copy = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(root))?;
        let mut writer = native::Writer::new(BufWriter::new(copy.as_file()));
        copy_with(&mut *aftertrace_formats::open(path)?, &catalog, &replacements(&catalog, &named), &mut writer)?;
        drop(writer);
        copy.persist(path)?;
    }
    Ok(NamedRecording { has_hooks: !catalog.process.modules.is_empty(), cause: catalog.ending.cause, problems })
}

fn is_hooked(site: &Site) -> bool {
    site.kind == SiteKind::Function && site.number != 0
}

/// Returns the sites that got names, and the reasons why others did not.
fn name_sites(catalog: &mut Catalog, root: &Path) -> (Vec<SiteId>, Vec<String>) {
    let (mut named, mut problems) = (Vec::new(), Vec::new());
    for module in catalog.process.modules.clone() {
        let here =
            |site: &Site| is_hooked(site) && site.name.starts_with("0x") && module.addresses.contains(&site.number);
        let sites: Vec<_> =
            catalog.sites().filter(|(_, site)| here(site)).map(|(id, site)| (id, site.clone())).collect();
        match (!sites.is_empty()).then(|| Symbols::of(&module)) {
            None => {}
            Some(Err(error)) => problems.push(format!("cannot take names from {}: {error}", module.path)),
            Some(Ok(symbols)) => {
                let wanted = named.len() + sites.len();
                for (id, mut site) in sites {
                    named.extend((symbols.name(&mut site, root) && catalog.set_site(id, site)).then_some(id));
                }
                if named.len() < wanted {
                    problems.push(format!("{} lacks the symbols of some functions", module.path));
                }
            }
        }
    }
    (named, problems)
}

/// Maps each site to the site that its calls are written under, or to `None` to drop them. Calls of the recorder's own
/// generic code are dropped, as are those that `#[traced]` has also recorded. All instances of a generic function share
/// one site.
fn replacements(catalog: &Catalog, named: &[SiteId]) -> Vec<Option<SiteId>> {
    let is_traced = |site: &&Site| matches!(site.kind, SiteKind::Function | SiteKind::Async) && !is_hooked(site);
    let traced = || catalog.sites().map(|(_, site)| site).filter(is_traced);
    let places: HashSet<_> = traced().filter(|site| site.line != 0).map(|site| (&site.file, site.line)).collect();
    let polls = traced().filter(|site| site.kind == SiteKind::Async).map(|site| site.name.clone() + "::{{closure}}");
    let names: HashSet<_> = traced().map(|site| site.name.clone()).chain(polls).collect();
    let ids = 0..=catalog.sites().last().map_or(0, |(id, _)| id.0);
    let (mut replacements, mut first) = (ids.map(|id| Some(SiteId(id))).collect::<Vec<_>>(), HashMap::new());
    for &id in named {
        let Site { name, file, line, .. } = catalog.site(id);
        let is_repeat = names.contains(name) || places.contains(&(file, *line));
        replacements[id.index()] =
            (!is_repeat && !is_ours(name)).then(|| *first.entry((name, file, line)).or_insert(id));
    }
    replacements
}

/// Whether a function belongs to the recorder. The compiler's allocator shims count too, since they only forward to the
/// global allocator.
fn is_ours(function: &str) -> bool {
    let starts_path = |at: usize| !function[..at].ends_with(|c: char| c.is_alphanumeric() || "_:".contains(c));
    function.starts_with("__rustc::") || function.match_indices("aftertrace::").any(|(at, _)| starts_path(at))
}

fn copy_with(
    reader: &mut dyn Reader,
    catalog: &Catalog,
    sites: &[Option<SiteId>],
    writer: &mut dyn Writer,
) -> Result<()> {
    // Dropping calls changes how many frames are above each one that closes, so the assembler counts them again.
    let (mut input, mut output, mut assembler) = (Batch::new(), Batch::new(), Assembler::new());
    while reader.read(&mut input)? {
        output.clear();
        for mut record in input.iter() {
            match &mut record.kind {
                Kind::Enter { site, .. } | Kind::Exit { site, .. } => {
                    let Some(replacement) = sites.get(site.index()).copied().unwrap_or(Some(*site)) else { continue };
                    *site = replacement;
                }
                // These kinds never refer to an instrumented function.
                Kind::Begin { .. }
                | Kind::Resume { .. }
                | Kind::Suspend { .. }
                | Kind::End { .. }
                | Kind::Update { .. }
                | Kind::Follows { .. }
                | Kind::Wake { .. }
                | Kind::Event { .. }
                | Kind::Read(_)
                | Kind::Write(_)
                | Kind::Annotate(_)
                | Kind::Release { .. }
                | Kind::Lost { .. }
                | Kind::Cpu { .. } => {}
                Kind::Reserved(never) => never.unreachable(),
            }
            assembler.push(&mut output, record);
        }
        writer.write(catalog, &output)?;
    }
    writer.finish(catalog)?;
    Ok(())
}
