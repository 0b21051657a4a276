//! Writes a trace. The types file is updated before any record that needs it.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aftertrace_core::files;
use aftertrace_core::trace::{self, Access, Batch, Catalog, Kind, Omissions, Region};

use super::record::{Operation, RawRecord};
use super::types::{self, UsedTypes};

/// Records are written once this many bytes of them are buffered.
const CHUNK: usize = 256 << 10;
/// The simulator reads a size as a signed byte.
const MAX_ACCESS: u32 = 127;
/// A larger access is split where cache lines meet, so that the simulator sees each line once.
const CACHE_LINE: u64 = 64;

/// Writes Cacheray traces: the memory records, in order, and nothing else.
#[derive(Debug)]
pub struct Writer<W> {
    stream: W,
    out: Vec<u8>,
    types: UsedTypes,
    types_file: Option<TypesFile>,
    other_records: u64,
    omissions: Omissions,
}

#[derive(Debug)]
struct TypesFile {
    path: PathBuf,
    types: usize,
    size: usize,
}

impl Writer<File> {
    /// Creates the trace at `path`, and its types file at `PATH.types.json`.
    ///
    /// # Errors
    /// When either cannot be created.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Writer<File>> {
        let writer = Writer::new(files::create(path.as_ref())?);
        let path = files::beside(path.as_ref(), types::SUFFIX);
        files::replace(&path, writer.types(&Catalog::default()).as_bytes())?;
        Ok(Writer { types_file: Some(TypesFile { path, types: 0, size: 0 }), ..writer })
    }
}

impl<W: Write> Writer<W> {
    /// Writes to `stream`. Get the contents of the types file from [`types`](Self::types).
    pub fn new(stream: W) -> Writer<W> {
        let (types, omissions) = Default::default();
        Writer { stream, out: Vec::new(), types, types_file: None, other_records: 0, omissions }
    }

    /// The contents of the types file for what has been written so far.
    pub fn types(&self, catalog: &Catalog) -> String {
        self.types.file(catalog)
    }

    #[cold]
    fn split(&mut self, catalog: &Catalog, thread: u64, write: bool, mut rest: Access) -> io::Result<()> {
        self.omissions.add("large accesses split at cache lines", 1);
        while rest.size > 0 {
            let size = rest.size.min((CACHE_LINE - rest.address % CACHE_LINE) as u32);
            RawRecord { thread, operation: Operation::Access { write, access: Access { size, ..rest } } }
                .put(&mut self.out);
            (rest.address, rest.size) = (rest.address.wrapping_add(size.into()), rest.size - size);
            self.write_if_full(catalog)?;
        }
        Ok(())
    }

    fn annotate(&mut self, catalog: &Catalog, thread: u64, Region { site, address, count, .. }: Region) {
        let sizes = [catalog.site(site).number, count].map(u32::try_from);
        self.omissions
            .add("regions cut to the format's 32-bit size and count", sizes.iter().any(Result::is_err).into());
        let [element, count] = sizes.map(|size| size.unwrap_or(u32::MAX));
        let name = self.types.name(catalog, site).as_bytes();
        RawRecord { thread, operation: Operation::Add { address, element, count, name } }.put(&mut self.out);
    }

    fn write_if_full(&mut self, catalog: &Catalog) -> io::Result<()> {
        // Buffer at least as many bytes as the types file has, so that rewriting that file never dominates the cost.
        let enough = self.types_file.as_ref().map_or(0, |file| file.size).max(CHUNK);
        if self.out.len() >= enough { self.write_buffered(catalog) } else { Ok(()) }
    }

    fn write_buffered(&mut self, catalog: &Catalog) -> io::Result<()> {
        if let Some(file) = self.types_file.as_mut().filter(|file| file.types < self.types.count()) {
            let contents = self.types.file(catalog);
            files::replace(&file.path, contents.as_bytes())?;
            (file.types, file.size) = (self.types.count(), contents.len());
        }
        let written = self.stream.write_all(&self.out);
        self.out.clear();
        written
    }
}

impl<W: Write + Send> trace::Writer for Writer<W> {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        for record in batch.iter() {
            let (thread, write) = (catalog.thread(record.thread).number, matches!(record.kind, Kind::Write(_)));
            match record.kind {
                Kind::Read(access) | Kind::Write(access) if access.size <= MAX_ACCESS => {
                    RawRecord { thread, operation: Operation::Access { write, access } }.put(&mut self.out);
                }
                Kind::Read(access) | Kind::Write(access) => self.split(catalog, thread, write, access)?,
                Kind::Annotate(region) => self.annotate(catalog, thread, region),
                Kind::Release { address, .. } => {
                    RawRecord { thread, operation: Operation::Remove { address } }.put(&mut self.out)
                }
                Kind::Lost { count, .. } => {
                    self.omissions.add("lost records that the file does not show", count.max(1))
                }
                Kind::Enter { .. } | Kind::Exit { .. } | Kind::Event { .. } => self.other_records += 1,
                Kind::Begin { .. } | Kind::Resume { .. } | Kind::Suspend { .. } => self.other_records += 1,
                Kind::End { .. } | Kind::Update { .. } | Kind::Follows { .. } | Kind::Wake { .. } => {
                    self.other_records += 1
                }
                Kind::Cpu { .. } => self.other_records += 1,
                Kind::Reserved(never) => never.unreachable(),
            }
        }
        self.write_if_full(catalog)
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.write_buffered(catalog)?;
        self.stream.flush()
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        self.flush(catalog)?;
        let mut omissions = self.omissions.clone();
        omissions.add("records left out that are not about memory", self.other_records);
        omissions.add("type names changed to suit Cacheray's tools", self.types.renamed(catalog) as u64);
        Ok(omissions)
    }
}
