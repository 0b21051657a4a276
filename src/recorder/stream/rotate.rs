//! An output in numbered parts, each of which starts with what was open and so can be read alone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use aftertrace_core::trace::{
    Batch, Catalog, Fields, Kind, Nanos, Omissions, Open, Origin, Record, Region, Start, ThreadId, Writer,
};
use aftertrace_formats::{Destination, Format, Output};

use super::output_paths::before_ending;

/// How large a part gets, and how many are kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rotation {
    part_bytes: u64,
    parts: u32,
}

impl Rotation {
    pub(crate) fn new(part_bytes: u64, parts: u32) -> Result<Rotation, &'static str> {
        let possible = part_bytes >= 4096 && parts > 0;
        possible.then_some(Rotation { part_bytes, parts }).ok_or("it needs at least one part, of at least 4,096 bytes")
    }
}

pub(crate) struct Rotating {
    format: Format,
    path: PathBuf,
    rotation: Rotation,
    number: u64,
    part: Box<dyn Writer>,
    /// The time up to which earlier parts have the observations.
    observed_until: Nanos,
    open: Open,
    /// The annotations in force, by address, each the oldest first.
    annotations: HashMap<u64, Vec<(Nanos, ThreadId, Region)>>,
}

impl Rotating {
    /// Creates the first part. Each has its number before the ending of `path`.
    pub(super) fn create(format: Format, path: PathBuf, rotation: Rotation) -> io::Result<Rotating> {
        let part = Output { format, destination: Destination::Path(part_path(&path, 1)) }.create()?;
        Ok(Rotating {
            format,
            path,
            rotation,
            number: 1,
            part,
            observed_until: Nanos(0),
            open: Open::new(),
            annotations: HashMap::new(),
        })
    }

    fn next_part(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.finish(catalog)?;
        self.number += 1;
        let destination = Destination::Path(part_path(&self.path, self.number));
        self.part = Output { format: self.format, destination }.create()?;
        // A kill must not find the part's header in a buffer. Removing is slow, so it comes afterwards.
        let begun = self.part.write(catalog, &self.still_open()).and_then(|()| self.part.flush(catalog));
        if let Some(oldest) = self.number.checked_sub(self.rotation.parts.into()).filter(|&oldest| oldest > 0) {
            remove_with_companions(&part_path(&self.path, oldest));
        }
        begun
    }

    fn still_open(&self) -> Batch {
        let again = |start| if start == Start::Unknown { start } else { Start::Restored };
        let mut records = Vec::new();
        for span in self.open.spans() {
            let kind = Kind::Begin { site: span.site, span: span.span, parent: span.parent, start: again(span.start) };
            records.push(Record { time: span.since, thread: span.thread, kind, fields: span.fields.as_fields() });
        }
        for (thread, frame) in self.open.stacks().flat_map(|(thread, stack)| stack.iter().map(move |it| (thread, it))) {
            let (site, start) = (frame.site, again(frame.start));
            let kind = frame.span.map_or(Kind::Enter { site, start }, |span| Kind::Resume { site, span, start });
            records.push(Record { time: frame.since, thread, kind, fields: frame.fields.as_fields() });
        }
        for &(time, thread, region) in self.annotations.values().flatten() {
            let kind = Kind::Annotate(Region { start: again(region.start), ..region });
            records.push(Record { time, thread, kind, fields: Fields::EMPTY });
        }
        // The sort is stable, so a span begins before it resumes, and a stack keeps its order.
        records.sort_by_key(|record| record.time);
        let mut batch = Batch::new();
        records.into_iter().for_each(|record| batch.push(record));
        batch
    }

    fn follow(&mut self, record: Record<'_>) {
        self.open.push(record);
        match record.kind {
            Kind::Annotate(region @ Region { origin: Origin::Annotation, .. }) => {
                self.annotations.entry(region.address).or_default().push((record.time, record.thread, region));
            }
            Kind::Release { address, origin: Origin::Annotation } => {
                if let Some(mut here) = self.annotations.remove(&address).filter(|here| here.len() > 1) {
                    here.pop();
                    self.annotations.insert(address, here);
                }
            }
            _ => {}
        }
    }
}

impl Writer for Rotating {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        if size(&part_path(&self.path, self.number)) >= self.rotation.part_bytes {
            self.next_part(catalog)?;
        }
        batch.iter().for_each(|record| self.follow(record));
        self.part.write(catalog, batch)
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.part.flush(catalog)
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        // The catalog has the observations of the whole recording, which would take more room with each part.
        let mut own = catalog.clone();
        own.observations.cut(self.observed_until..=Nanos(u64::MAX));
        let latest = own.observations.vitals.values().filter_map(|series| Some(series.last()?.0));
        let latest = latest.chain(own.observations.gauges.values().filter_map(|series| Some(series.last()?.0)));
        self.observed_until = latest.max().unwrap_or(self.observed_until);
        self.part.finish(&own)
    }
}

fn part_path(path: &Path, number: u64) -> PathBuf {
    before_ending(path, &format!(".{number:04}"))
}

/// Of a file, or of the files in a folder.
fn size(path: &Path) -> u64 {
    let length = |found: io::Result<fs::Metadata>| found.map_or(0, |found| found.len());
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| length(entry.metadata())).sum(),
        Err(_) => length(path.metadata()),
    }
}

/// A companion's name starts with its part's, which has this process's pid and start in it.
fn remove_with_companions(part: &Path) {
    let Some((folder, name)) = part.parent().zip(part.file_name()) else { return };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let found = entry.file_name();
        if matches!(found.as_encoded_bytes().strip_prefix(name.as_encoded_bytes()), Some([] | [b'.', ..])) {
            let _best_effort = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

#[cfg(test)]
mod tests {
    use aftertrace_core::trace::{Site, SiteKind, Thread};

    use super::*;

    #[test]
    fn a_new_part_can_be_read_before_the_next_flush() {
        let foreign = [Format::XRay, Format::Ctf, Format::Heph, Format::Apitrace];
        for format in foreign.into_iter().filter(|_| cfg!(feature = "formats")).chain([Format::Native]) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("shop.part");
            let mut catalog = Catalog::default();
            let site = catalog.add_site(Site::new(SiteKind::Function, "serve"));
            let thread = catalog.add_thread(Thread::new(1, 1, "main"));
            let mut batch = Batch::new();
            let kind = Kind::Enter { site, start: Start::Restored };
            batch.push(Record { time: Nanos(1), thread, kind, fields: Fields::EMPTY });

            let mut output = Rotating::create(format, path.clone(), Rotation::new(1 << 20, 1).unwrap()).unwrap();
            output.write(&catalog, &batch).unwrap();
            output.next_part(&catalog).unwrap();

            // The output is neither flushed nor dropped, so this reads what a kill would leave.
            let mut reader =
                aftertrace_formats::open(part_path(&path, 2)).unwrap_or_else(|it| panic!("{format}: {it}"));
            while reader.read(&mut batch).unwrap() {}
            assert!(!part_path(&path, 1).exists(), "{format}");
        }
    }
}
