//! Where the writer thread's frames go: native streams take them as they are, other formats decoded.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use aftertrace_core::files;
use aftertrace_core::native::{Decoder, FrameWriter};
use aftertrace_core::ring::FrameSink;
use aftertrace_core::store::Stem;
use aftertrace_core::trace::{Batch, Printable, Writer};
use aftertrace_core::wire::Word;
use aftertrace_core::wire::frame::FrameKind;
use aftertrace_formats::{Destination, Format, Output};

use super::output_lock::OutputLock;
use super::output_paths::{with_pid, with_process};
use super::rotate::{Rotating, Rotation};
use crate::recorder::error::{Error, warn};

const BUFFER_BYTES: usize = 1 << 16;

/// Something to stream to.
pub(crate) enum Sink {
    Stream(Box<dyn Write + Send>),
    Writer(Box<dyn Writer>),
    /// A named pipe. Opening it waits for a reader, so the writer thread does that.
    Unopened(Output),
}

impl Sink {
    /// Creates an output of the process `stem`, unless that could take long.
    pub(crate) fn prepare(output: &Output, stem: &Stem, rotation: Option<Rotation>) -> io::Result<(Sink, OutputLock)> {
        let Destination::Path(path) = &output.destination else {
            return Ok((Sink::open(output)?, OutputLock::default()));
        };
        let (format, path) = (output.format, with_pid(path, stem.pid));
        let at = |path| Output { format, destination: Destination::Path(path) };
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok((Sink::Unopened(at(path)), OutputLock::default()));
        }
        if let Some(rotation) = rotation {
            let parts = Rotating::create(format, with_process(&std::path::absolute(path)?, stem), rotation)?;
            return Ok((Sink::Writer(Box::new(parts)), OutputLock::default()));
        }
        let (path, lock) = OutputLock::acquire(path, format, stem);
        Ok((Sink::open(&at(path))?, lock))
    }

    fn open(output: &Output) -> io::Result<Sink> {
        match (output.format, &output.destination) {
            (Format::Native, Destination::Path(path)) => Ok(Sink::Stream(Box::new(files::create(path)?))),
            _ => output.create().map(Sink::Writer),
        }
    }
}

/// The error for an output that cannot be written.
pub(crate) fn failure(name: &str, cause: impl Display) -> Error {
    Error::new(format_args!("cannot write {}: {cause}; it gets no more records", Printable(name)))
}

type Native = FrameWriter<BufWriter<Box<dyn Write + Send>>>;

/// The outputs that have not failed, each with its name.
#[derive(Default)]
pub(crate) struct Outputs {
    native: Vec<(String, Native)>,
    writers: Vec<(String, Box<dyn Writer>)>,
    decoder: Decoder,
    batch: Batch,
    /// The first failure. Each is also printed.
    pub(crate) failure: Option<Error>,
}

impl Outputs {
    pub(crate) fn add(&mut self, name: String, sink: Sink) {
        match sink {
            Sink::Stream(stream) => {
                self.native.push((name, FrameWriter::new(BufWriter::with_capacity(BUFFER_BYTES, stream), 0)))
            }
            Sink::Writer(writer) => self.writers.push((name, writer)),
            Sink::Unopened(output) => match Sink::open(&output) {
                Ok(sink) => self.add(name, sink),
                Err(error) => report(&mut self.failure, &name, error),
            },
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.native.is_empty() && self.writers.is_empty()
    }

    pub(crate) fn flush(&mut self) {
        each(&mut self.native, &mut self.failure, Native::flush);
        each(&mut self.writers, &mut self.failure, |writer| writer.flush(self.decoder.catalog()));
    }

    /// Ends every output, after the last frame.
    pub(crate) fn finish(&mut self) {
        each(&mut self.native, &mut self.failure, Native::flush);
        self.native.clear();
        self.decoder.finish();
        self.decode();
        each(&mut self.writers, &mut self.failure, |writer| writer.finish(self.decoder.catalog()).map(drop));
        self.writers.clear();
    }

    fn decode(&mut self) {
        while !self.writers.is_empty() {
            self.batch.clear();
            let more = self.decoder.fill(&mut self.batch);
            each(&mut self.writers, &mut self.failure, |writer| match &more {
                Ok(_) if self.batch.is_empty() => Ok(()),
                Ok(_) => writer.write(self.decoder.catalog(), &self.batch),
                Err(error) => Err(io::Error::other(error.to_string())),
            });
            if !matches!(more, Ok(true)) {
                return;
            }
        }
    }
}

impl FrameSink for Outputs {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        each(&mut self.native, &mut self.failure, |native| {
            native.frame(kind, words);
            native.check()
        });
        if !self.writers.is_empty() {
            self.decoder.frame(kind, words);
            self.decode();
        }
    }
}

/// Does `work` on each output, and drops those that fail.
fn each<T>(outputs: &mut Vec<(String, T)>, first: &mut Option<Error>, mut work: impl FnMut(&mut T) -> io::Result<()>) {
    outputs.retain_mut(|(name, output)| work(output).map_err(|error| report(first, name, error)).is_ok());
}

fn report(first: &mut Option<Error>, name: &str, cause: io::Error) {
    let error = failure(name, cause);
    warn(&error);
    first.get_or_insert(error);
}
