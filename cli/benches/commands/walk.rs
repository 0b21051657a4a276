//! A trace of reads of an annotated array that is larger than any cache.

use std::path::Path;

use aftertrace::formats::{Destination, Format, Output};
use aftertrace::trace::{
    Access, Batch, Catalog, Field, Kind, Nanos, Origin, Record, Region, Site, SiteKind, Start, Thread,
};

const BASE: u64 = 1 << 32;
const FIELDS: u64 = 4;
/// Of eight bytes each: 256 MiB.
pub const WORDS: u64 = 1 << 25;

/// Saves `count` reads, of which number `n` is of the word `word_of(n)`.
pub fn save(path: &Path, count: u64, word_of: impl Fn(u64) -> u64) {
    let mut catalog = Catalog::default();
    let thread = catalog.add_thread(Thread::new(1, 1, "main"));
    let mut layout = Site::new(SiteKind::Type, "Particle");
    layout.number = 8 * FIELDS;
    for index in 0..FIELDS {
        let mut field = Field::new(format!("field_{index}"));
        (field.number, field.size) = (8 * index, 8);
        layout.fields.push(field);
    }
    let (site, origin, start) = (catalog.add_site(layout), Origin::Annotation, Start::Recorded);
    let annotation = Kind::Annotate(Region { site, address: BASE, count: WORDS / FIELDS, origin, start });
    let read = |n| Kind::Read(Access { address: BASE + 8 * word_of(n), size: 8, atomic: false, unaligned: false });

    let output = Output { format: Format::Native, destination: Destination::Path(path.into()) };
    let (mut writer, mut batch) = (output.create().expect("the file can be created"), Batch::new());
    for (time, kind) in (0..).step_by(12).zip(std::iter::once(annotation).chain((0..count).map(read))) {
        if batch.is_full() {
            writer.write(&catalog, &batch).expect("the file can be written");
            batch.clear();
        }
        batch.push(Record::new(Nanos(time), thread, kind));
    }
    writer.write(&catalog, &batch).and_then(|()| writer.finish(&catalog)).expect("the file can be written");
}
