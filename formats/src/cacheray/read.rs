//! Reads a trace, and resynchronises after damage.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{
    self, Batch, Catalog, Error, Kind, LossCause, Nanos, Origin, Record, Region, Site, SiteId, SiteKind, Start, Thread,
    ThreadId,
};

use super::record::{ACCESS_SIZE, MAX_SIZE, Operation, ParseError, REMOVE_SIZE, RawRecord};
use super::types::{self, TypeTable};

const FORMAT: &str = "Cacheray";
const READ_AHEAD: u64 = 128 << 10;
/// The format has no marker to search for, so damage is taken to end where this many plausible records follow.
const RESYNC_RECORDS: usize = 3;
/// How much must be in memory to judge a record and those after it.
const LOOK_AHEAD: usize = (RESYNC_RECORDS + 1) * MAX_SIZE;
/// A file that has no record this near its start is not in this format.
const MAX_FIRST_RECORD: u64 = 512;
const MAX_THREADS: usize = 1 << 20;
const MAX_TYPES_FILE: u64 = 64 << 20;

/// Reads Cacheray traces. The format has order but no time, so every record is at time 0.
#[derive(Debug)]
pub struct Reader<R> {
    stream: R,
    bytes: Vec<u8>,
    /// `used` counts the bytes of `bytes` that have been parsed, and `before` the file's bytes that precede `bytes`.
    used: usize,
    before: u64,
    at_end: bool,
    in_damage: bool,
    builder: CatalogBuilder,
}

/// Gives threads and types their ids.
#[derive(Debug, Default)]
struct CatalogBuilder {
    catalog: Catalog,
    known: TypeTable,
    threads: HashMap<u64, ThreadId>,
    last_thread: Option<(u64, ThreadId)>,
    /// The key is the type's name, followed by the size of an element.
    sites: HashMap<Vec<u8>, SiteId>,
    key: Vec<u8>,
}

impl Reader<File> {
    /// Opens the trace at `path`, with the fields in `PATH.types.json` if that file is there.
    ///
    /// # Errors
    /// When the trace cannot be opened. A bad types file is only listed as damage.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader<File>, Error> {
        let mut reader = Reader::new(File::open(&path)?);
        let path = files::beside(path.as_ref(), types::SUFFIX);
        let mut json = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_TYPES_FILE).read_to_end(&mut json));
        match read.and_then(|_| TypeTable::parse(&json).map_err(io::Error::other)) {
            Ok(known) => reader.builder.known = known,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => reader.builder.catalog.add_damage(0, format!("{}: {error}", path.display())),
        }
        Ok(reader)
    }
}

impl<R: Read> Reader<R> {
    /// Reads from `stream`.
    pub fn new(stream: R) -> Reader<R> {
        let (bytes, builder) = Default::default();
        Reader { stream, bytes, used: 0, before: 0, at_end: false, in_damage: false, builder }
    }

    /// The same reader with the fields in this types file. Call it before reading.
    ///
    /// # Errors
    /// When `json` is not a types file.
    pub fn with_types(mut self, json: &str) -> Result<Reader<R>, Error> {
        let known = TypeTable::parse(json.as_bytes());
        self.builder.known = known.map_err(|problem| io::Error::new(io::ErrorKind::InvalidData, problem))?;
        Ok(self)
    }

    fn refill(&mut self) -> io::Result<()> {
        self.bytes.drain(..self.used);
        self.before += std::mem::take(&mut self.used) as u64;
        self.at_end = ((&mut self.stream).take(READ_AHEAD).read_to_end(&mut self.bytes)? as u64) < READ_AHEAD;
        Ok(())
    }

    /// Reports the error at `offset` as damage, and returns how many bytes to skip.
    #[cold]
    fn damage(&mut self, batch: &mut Batch, offset: u64, error: ParseError) -> usize {
        self.builder.catalog.add_damage(offset, error.problem());
        if let Some((_, thread)) = self.builder.last_thread {
            batch.push(Record::new(Nanos(0), thread, Kind::Lost { count: 0, cause: LossCause::Damaged }));
        }
        self.in_damage = true;
        let resumes = |&size: &usize| self.bytes.get(self.used + size..).is_some_and(|rest| self.builder.resumes(rest));
        [ACCESS_SIZE, REMOVE_SIZE].into_iter().find(resumes).unwrap_or(1)
    }
}

impl<R: Read> trace::Reader for Reader<R> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !batch.is_full() {
            if self.bytes.len() - self.used < LOOK_AHEAD && !self.at_end {
                self.refill()?;
            }
            let (rest, offset) = (&self.bytes[self.used..], self.before + self.used as u64);
            if self.in_damage
                && self.builder.threads.is_empty()
                && (rest.is_empty() || offset > MAX_FIRST_RECORD)
                && let Some(damage) = self.builder.catalog.damage().last()
            {
                return Err(Error::invalid(FORMAT, damage.offset, &damage.problem));
            }
            if rest.is_empty() {
                break;
            }
            self.in_damage = self.in_damage && !self.builder.resumes(rest);
            self.used += match RawRecord::parse(rest) {
                _ if self.in_damage => 1,
                Ok((raw, size)) => {
                    let record = self.builder.record(raw);
                    batch.push(
                        record.ok_or_else(|| Error::invalid(FORMAT, offset, "there are over a million threads"))?,
                    );
                    size
                }
                Err(error) => self.damage(batch, offset, error),
            };
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        &self.builder.catalog
    }
}

impl CatalogBuilder {
    /// Converts `raw` to a record of the model. Returns `None` if there are too many threads.
    #[inline]
    fn record(&mut self, raw: RawRecord<'_>) -> Option<Record<'static>> {
        let thread = match self.last_thread {
            Some((number, thread)) if number == raw.thread => thread,
            _ => self.thread(raw.thread)?,
        };
        let origin = Origin::Annotation;
        let kind = match raw.operation {
            Operation::Access { write: false, access } => Kind::Read(access),
            Operation::Access { write: true, access } => Kind::Write(access),
            Operation::Add { address, element, count, name } => {
                let site = self.site(name, element);
                Kind::Annotate(Region { site, address, count: count.into(), origin, start: Start::Recorded })
            }
            Operation::Remove { address } => Kind::Release { address, origin },
        };
        Some(Record::new(Nanos(0), thread, kind))
    }

    fn thread(&mut self, number: u64) -> Option<ThreadId> {
        let thread = *self.threads.entry(number).or_insert_with(|| self.catalog.add_thread(Thread::new(number, 0, "")));
        self.last_thread = Some((number, thread));
        (thread.index() < MAX_THREADS).then_some(thread)
    }

    fn site(&mut self, name: &[u8], element: u32) -> SiteId {
        name.clone_into(&mut self.key);
        self.key.extend(element.to_le_bytes());
        if let Some(&site) = self.sites.get(&self.key) {
            return site;
        }
        let name = String::from_utf8_lossy(name);
        let mut site = Site::new(SiteKind::Type, name).with_number(element.into());
        (site.untimed, site.fields) = (true, self.known.fields(&site.name).to_vec());
        let site = self.catalog.add_site(site);
        if site != SiteId::UNKNOWN {
            self.sites.insert(self.key.clone(), site);
        }
        site
    }

    /// Whether `bytes` start with several plausible records, so that reading can resume there.
    fn resumes(&self, mut bytes: &[u8]) -> bool {
        for checked in 0..RESYNC_RECORDS {
            let (RawRecord { thread, operation }, size) = match RawRecord::parse(bytes) {
                Ok(parsed) => parsed,
                Err(error) => return error == ParseError::Cut && checked > 0,
            };
            let sensible = match operation {
                Operation::Access { access, .. } => access.address != 0 && access.size != 0,
                Operation::Add { address, name, .. } => address != 0 && !name.contains(&0),
                Operation::Remove { address } => address != 0,
            };
            // A misaligned read would take part of an address for the thread id, giving a number far above any real id.
            if !sensible || !(thread < 1 << 22 || self.threads.contains_key(&thread)) {
                return false;
            }
            bytes = &bytes[size..];
        }
        true
    }
}
