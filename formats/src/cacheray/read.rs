//! Reading a trace, and finding the records again after damage.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{
    self, Batch, Catalog, Error, Kind, LossCause, Nanos, Origin, Record, Region, Site, SiteId, SiteKind, Start, Thread,
    ThreadId,
};

use super::record::{ACCESS_SIZE, Entry, Flaw, MAX_SIZE, REMOVE_SIZE, What};
use super::types::{self, Known};

const FORMAT: &str = "Cacheray";
const READ_AHEAD: u64 = 128 << 10;
/// With no marker to look for, this many likely records in a row show where damage ends.
const PROOF: usize = 3;
/// How much must be in memory to judge a record and those after it.
const LOOK_AHEAD: usize = (PROOF + 1) * MAX_SIZE;
/// A file that has no record this near its start is not in this format.
const MAX_FIRST_RECORD: u64 = 512;
const MAX_THREADS: usize = 1 << 20;
const MAX_TYPES_FILE: u64 = 64 << 20;

/// Reads Cacheray traces. The format has order but no time, so every record is at time 0.
#[derive(Debug)]
pub struct Reader<R> {
    stream: R,
    bytes: Vec<u8>,
    /// How many of `bytes` have been used, and how many of the file came before them.
    used: usize,
    before: u64,
    at_end: bool,
    in_damage: bool,
    model: Model,
}

/// Gives threads and types their ids.
#[derive(Debug, Default)]
struct Model {
    catalog: Catalog,
    known: Known,
    threads: HashMap<u64, ThreadId>,
    last_thread: Option<(u64, ThreadId)>,
    /// By name, followed by the size of an element.
    sites: HashMap<Vec<u8>, SiteId>,
    key: Vec<u8>,
}

impl Reader<File> {
    /// Opens the trace at `path`, with the fields in `PATH.types.json` if that file is there.
    ///
    /// # Errors
    /// When the trace cannot be opened. A types file that cannot be read is only noted as damage.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader<File>, Error> {
        let mut reader = Reader::new(File::open(&path)?);
        let path = files::beside(path.as_ref(), types::SUFFIX);
        let mut json = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(MAX_TYPES_FILE).read_to_end(&mut json));
        match read.and_then(|_| Known::parse(&json).map_err(io::Error::other)) {
            Ok(known) => reader.model.known = known,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => reader.model.catalog.add_damage(0, format!("{}: {error}", path.display())),
        }
        Ok(reader)
    }
}

impl<R: Read> Reader<R> {
    /// Reads from `stream`.
    pub fn new(stream: R) -> Reader<R> {
        let (bytes, model) = Default::default();
        Reader { stream, bytes, used: 0, before: 0, at_end: false, in_damage: false, model }
    }

    /// The same reader with the fields in this types file. Call it before reading.
    ///
    /// # Errors
    /// When `json` is not a types file.
    pub fn with_types(mut self, json: &str) -> Result<Reader<R>, Error> {
        let known = Known::parse(json.as_bytes());
        self.model.known = known.map_err(|problem| io::Error::new(io::ErrorKind::InvalidData, problem))?;
        Ok(self)
    }

    fn refill(&mut self) -> io::Result<()> {
        self.bytes.drain(..self.used);
        self.before += std::mem::take(&mut self.used) as u64;
        self.at_end = ((&mut self.stream).take(READ_AHEAD).read_to_end(&mut self.bytes)? as u64) < READ_AHEAD;
        Ok(())
    }

    /// Notes the flaw at `offset`, and says how many bytes to give up.
    #[cold]
    fn damage(&mut self, batch: &mut Batch, offset: u64, flaw: Flaw) -> usize {
        self.model.catalog.add_damage(offset, flaw.problem());
        if let Some((_, thread)) = self.model.last_thread {
            batch.push(Record::new(Nanos(0), thread, Kind::Lost { count: 0, cause: LossCause::Damaged }));
        }
        self.in_damage = true;
        let resumes = |&size: &usize| self.bytes.get(self.used + size..).is_some_and(|rest| self.model.resumes(rest));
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
                && self.model.threads.is_empty()
                && (rest.is_empty() || offset > MAX_FIRST_RECORD)
                && let Some(damage) = self.model.catalog.damage().last()
            {
                return Err(Error::invalid(FORMAT, damage.offset, &damage.problem));
            }
            if rest.is_empty() {
                break;
            }
            self.in_damage = self.in_damage && !self.model.resumes(rest);
            self.used += match Entry::parse(rest) {
                _ if self.in_damage => 1,
                Ok((entry, size)) => {
                    let record = self.model.record(entry);
                    batch.push(
                        record.ok_or_else(|| Error::invalid(FORMAT, offset, "there are over a million threads"))?,
                    );
                    size
                }
                Err(flaw) => self.damage(batch, offset, flaw),
            };
        }
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        &self.model.catalog
    }
}

impl Model {
    /// The record for `entry`, unless there are too many threads.
    #[inline]
    fn record(&mut self, entry: Entry<'_>) -> Option<Record<'static>> {
        let thread = match self.last_thread {
            Some((number, thread)) if number == entry.thread => thread,
            _ => self.thread(entry.thread)?,
        };
        let origin = Origin::Annotation;
        let kind = match entry.what {
            What::Access { write: false, access } => Kind::Read(access),
            What::Access { write: true, access } => Kind::Write(access),
            What::Add { address, element, count, name } => {
                let site = self.site(name, element);
                Kind::Annotate(Region { site, address, count: count.into(), origin, start: Start::Recorded })
            }
            What::Remove { address } => Kind::Release { address, origin },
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

    /// Whether `bytes` start with records that are unlikely to be an accident of where one looks.
    fn resumes(&self, mut bytes: &[u8]) -> bool {
        for checked in 0..PROOF {
            let (Entry { thread, what }, size) = match Entry::parse(bytes) {
                Ok(parsed) => parsed,
                Err(flaw) => return flaw == Flaw::Cut && checked > 0,
            };
            let sensible = match what {
                What::Access { access, .. } => access.address != 0 && access.size != 0,
                What::Add { address, name, .. } => address != 0 && !name.contains(&0),
                What::Remove { address } => address != 0,
            };
            // Bytes of an address make a far larger number than any system's thread id.
            if !sensible || !(thread < 1 << 22 || self.threads.contains_key(&thread)) {
                return false;
            }
            bytes = &bytes[size..];
        }
        true
    }
}
