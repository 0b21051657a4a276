//! Reading a file: its threads' buffers, merged by time.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use aftertrace_core::trace::{self, Batch, Catalog, Error, Kind, LossCause, Nanos, Thread, ThreadId, TimeMerge};

use super::decode::{Decoder, Place, thread_number};
use super::index::Indexer;
use super::lane::{Item, Lane};
use super::layout::{FIRST_TICK, FORMAT, HEADER, Header, NANOS_PER_SECOND};
use super::names::{Names, names_path};
use super::window::Window;

/// How much of the file is held, over all threads.
const READ_AHEAD: usize = 16 << 20;

/// Reads XRay flight data recorder files of versions 1 to 5.
///
/// It holds 24 bytes for each buffer of the file, and up to 64 KiB for each thread.
#[derive(Debug)]
pub struct Reader<R> {
    file: R,
    clock: Clock,
    lanes: Vec<Lane>,
    merge: TimeMerge,
    decoder: Decoder,
    arguments: Vec<u64>,
    found_records: bool,
}

/// TimeMerge ticks into the time since the first, without dividing.
#[derive(Clone, Copy, Debug)]
struct Clock {
    first_tick: u64,
    whole_nanos: u64,
    /// The rest of a tick's length, in units of 2^-64 ns.
    fraction: u64,
}

impl Clock {
    fn new(first_tick: u64, frequency: u64) -> Clock {
        let fraction = (u128::from(NANOS_PER_SECOND % frequency) << 64).div_ceil(frequency.into()) as u64;
        Clock { first_tick, whole_nanos: NANOS_PER_SECOND / frequency, fraction }
    }

    #[inline(always)]
    fn time(self, tick: u64) -> Nanos {
        let ticks = tick.saturating_sub(self.first_tick);
        let rest = (u128::from(ticks) * u128::from(self.fraction)) >> 64;
        Nanos(ticks.saturating_mul(self.whole_nanos).saturating_add(rest as u64))
    }
}

impl Reader<File> {
    /// Opens the trace at `path`, with the names in `PATH.names` if that file is there.
    ///
    /// # Errors
    /// As [`Reader::new`]. A names file that cannot be read is only noted as damage.
    pub fn open(path: impl AsRef<Path>) -> Result<Reader<File>, Error> {
        let mut reader = Reader::new(File::open(&path)?)?;
        match Names::open(names_path(path.as_ref())) {
            Ok(names) => reader.decoder.names = names,
            Err(Error::Io(error)) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => reader.decoder.catalog.add_damage(0, error.to_string()),
        }
        Ok(reader)
    }
}

impl<R: Read + Seek> Reader<R> {
    /// Reads the header of `file`, and finds its buffers.
    ///
    /// # Errors
    /// When it cannot be read, or has no header of this format.
    pub fn new(mut file: R) -> Result<Reader<R>, Error> {
        let length = file.seek(SeekFrom::End(0))?;
        let mut window = Window::default();
        let header = Header::parse(window.get(&mut file, 0, HEADER, HEADER)?);
        let mut header = header.map_err(|problem| Error::invalid(FORMAT, 0, problem))?;
        let mut decoder = Decoder::default();
        let catalog = &mut decoder.catalog;
        if header.frequency == 0 {
            catalog.add_damage(8, "the clock's frequency is 0, so ticks are taken for nanoseconds");
            header.frequency = NANOS_PER_SECOND;
        }
        let threads = Indexer { file: &mut file, length, header, catalog, window }.threads()?;
        let first_tick = threads.iter().filter_map(|thread| Some(thread.buffers.first()?.first_tick)).min();
        // Our files say processor 0 until they know better.
        let cpu = (first_tick == Some(FIRST_TICK)).then_some(0);
        let read_ahead = (READ_AHEAD / threads.len().max(1)).clamp(1 << 8, 1 << 16);
        let (mut lanes, mut merge) = (Vec::new(), TimeMerge::default());
        let (mut noted, mut taken) = (Vec::new(), HashSet::new());
        for (index, thread) in threads.into_iter().enumerate() {
            let mut lane = Lane::new(thread.buffers, header.version, read_ahead, cpu);
            merge.set(index, lane.advance(&mut file)?.then_some(lane.tick));
            let number = match lane.item {
                Item::Event { kind: None, size } => thread_number(lane.payload(&mut file, size)?),
                Item::Event { .. } | Item::Function(_) | Item::Cpu(_) | Item::Damage(_) => None,
            };
            noted.push((number.filter(|&number| taken.insert(number)), thread.tid));
            lanes.push(lane);
        }
        // Numbers are settled before the first record, since writers tell threads apart by them.
        let mut spare = (1..).filter(|number| !taken.contains(number));
        for (number, tid) in noted {
            catalog.add_thread(Thread::new(number.or_else(|| spare.next()).unwrap_or(0), tid.into(), ""));
        }
        let clock = Clock::new(first_tick.unwrap_or(0), header.frequency);
        Ok(Reader { file, clock, lanes, merge, decoder, arguments: Vec::new(), found_records: false })
    }

    /// The same reader with these names for its functions. Call it before reading.
    #[must_use]
    pub fn with_names(mut self, names: Names) -> Reader<R> {
        self.decoder.names = names;
        self
    }

    fn fill(&mut self, batch: &mut Batch) -> io::Result<()> {
        let Reader { file, clock, lanes, merge, decoder, arguments, found_records } = self;
        while !batch.is_full() {
            let Some((_, index)) = merge.first() else { break };
            let (lane, thread) = (&mut lanes[index], ThreadId(index as u32));
            let place = Place { time: clock.time(lane.tick), thread };
            // Seeing a function record next proves that this one has no arguments.
            let more = if let Item::Function(word) = lane.item
                && !decoder.has_detail(thread)
                && lane.advance_in_memory()
            {
                decoder.plain_function(batch, place, word);
                *found_records = true;
                true
            } else {
                *found_records |= matches!(lane.item, Item::Function(_) | Item::Event { .. });
                take_item(file, lane, decoder, arguments, batch, place)?
            };
            merge.set(index, more.then_some(lane.tick));
        }
        Ok(())
    }
}

/// Decodes whatever `lane` stands on, moves it on, and says whether it has more.
#[inline(never)]
fn take_item(
    file: &mut (impl Read + Seek),
    lane: &mut Lane,
    decoder: &mut Decoder,
    arguments: &mut Vec<u64>,
    batch: &mut Batch,
    place: Place,
) -> io::Result<bool> {
    match lane.item {
        Item::Function(word) => {
            lane.arguments(file, arguments)?;
            decoder.function(batch, place, word, arguments);
        }
        Item::Event { kind, size } => decoder.event(batch, place, kind, lane.payload(file, size)?),
        Item::Cpu(cpu) => decoder.bare(batch, place, Kind::Cpu { cpu: cpu.into() }),
        Item::Damage(problem) => {
            decoder.catalog.add_damage(lane.offset, problem);
            decoder.bare(batch, place, Kind::Lost { count: 0, cause: LossCause::Damaged });
        }
    }
    lane.advance(file)
}

impl<R: Read + Seek> trace::Reader for Reader<R> {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        self.fill(batch)?;
        match self.decoder.catalog.damage().iter().find(|damage| damage.offset >= HEADER as u64) {
            Some(damage) if self.merge.first().is_none() && !self.found_records => {
                Err(Error::invalid(FORMAT, damage.offset, &damage.problem))
            }
            _ => Ok(!batch.is_empty()),
        }
    }

    fn catalog(&self) -> &Catalog {
        &self.decoder.catalog
    }
}
