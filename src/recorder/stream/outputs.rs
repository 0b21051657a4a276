//! Where the writer thread's frames go: native streams take them as they are, other formats decoded.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::mem;

use aftertrace_core::files;
use aftertrace_core::native::{Decoder, FrameWriter};
use aftertrace_core::ring::FrameSink;
use aftertrace_core::trace::{Batch, Printable, Writer};
use aftertrace_core::wire::Word;
use aftertrace_core::wire::frame::FrameKind;
use aftertrace_formats::{Destination, Format, Output};

use super::output_lock::OutputLock;
use super::sentinel::Sentinel;
use crate::recorder::error::{Error, warn};

const BUFFER_BYTES: usize = 1 << 16;

/// Something to stream to.
pub(crate) enum Sink {
    Stream(Box<dyn Write + Send>),
    Writer(Box<dyn Writer>),
}

impl Sink {
    /// Creates `output`, and replaces a trace that is there.
    pub(super) fn open(output: &Output) -> io::Result<Sink> {
        match (output.format, &output.destination) {
            (Format::Native, Destination::Path(path)) => Ok(Sink::Stream(Box::new(files::create(path)?))),
            _ => output.create().map(Sink::Writer),
        }
    }
}

/// The error for an output that cannot be written.
pub(super) fn failure(name: &str, cause: impl Display) -> Error {
    Error::new(format_args!("cannot write {}: {cause}; it gets no more records", Printable(name)))
}

type Native = FrameWriter<BufWriter<Box<dyn Write + Send>>>;

/// An output with its name in the settings, or `None` if the program has opened it.
type Named<T> = (Option<String>, T);

/// The outputs that have not failed.
#[derive(Default)]
pub(super) struct Outputs {
    native: Vec<Named<Native>>,
    writers: Vec<Named<Box<dyn Writer>>>,
    unopened: Vec<(String, Output)>,
    locks: Vec<OutputLock>,
    sentinels: Vec<Sentinel>,
    decoder: Decoder,
    batch: Batch,
    /// The first failure. Each is also printed.
    pub(super) failure: Option<Error>,
}

impl Outputs {
    pub(super) fn add(&mut self, name: &str, sink: Sink) {
        self.push(Some(name.to_owned()), sink);
    }

    /// Adds an output that the program has opened, and whose descriptor it therefore knows.
    pub(super) fn add_given(&mut self, sink: Sink) {
        self.push(None, sink);
    }

    /// Adds an output that [`open_the_rest`](Self::open_the_rest) opens.
    pub(super) fn add_later(&mut self, name: &str, output: Output) {
        self.unopened.push((name.to_owned(), output));
    }

    /// Keeps `lock` for as long as the outputs.
    pub(super) fn hold(&mut self, lock: OutputLock) {
        self.locks.push(lock);
    }

    /// Has the named outputs stop once the program has closed one of `sentinels`.
    pub(super) fn watch(&mut self, sentinels: impl Iterator<Item = Sentinel>) {
        self.sentinels.extend(sentinels);
    }

    pub(super) fn open_the_rest(&mut self) {
        for (name, output) in mem::take(&mut self.unopened) {
            match Sink::open(&output) {
                Ok(sink) => self.add(&name, sink),
                Err(error) => report(&mut self.failure, Some(&name), error),
            }
        }
    }

    fn push(&mut self, name: Option<String>, sink: Sink) {
        match sink {
            Sink::Stream(stream) => {
                self.native.push((name, FrameWriter::new(BufWriter::with_capacity(BUFFER_BYTES, stream), 0)))
            }
            Sink::Writer(writer) => self.writers.push((name, writer)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.native.is_empty() && self.writers.is_empty()
    }

    pub(super) fn flush(&mut self) {
        self.check_descriptors();
        each(&mut self.native, &mut self.failure, Native::flush);
        each(&mut self.writers, &mut self.failure, |writer| writer.flush(self.decoder.catalog()));
    }

    /// Ends every output, after the last frame.
    pub(super) fn finish(&mut self) {
        self.check_descriptors();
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
            self.check_descriptors();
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

    /// If the program has closed the named outputs' descriptors, gives those outputs up without writing or closing
    /// them: the numbers may be the program's by now.
    fn check_descriptors(&mut self) {
        fn forget_named<T>(outputs: &mut Vec<Named<T>>, first: &mut Option<Error>) {
            for (name, output) in outputs.extract_if(.., |(name, _)| name.is_some()) {
                mem::forget(output);
                report(first, name.as_deref(), "the program has closed its descriptor");
            }
        }
        if !self.sentinels.iter().all(Sentinel::is_intact) {
            forget_named(&mut self.native, &mut self.failure);
            forget_named(&mut self.writers, &mut self.failure);
            self.locks.drain(..).for_each(mem::forget);
            self.sentinels.clear();
        }
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        self.check_descriptors();
    }
}

impl FrameSink for Outputs {
    fn frame(&mut self, kind: FrameKind, words: &[Word]) {
        self.check_descriptors();
        each(&mut self.native, &mut self.failure, |native| {
            native.frame(kind, words);
            native.check()
        });
        if !self.writers.is_empty() {
            self.decoder.frame(kind, words);
            self.decode();
        }
    }

    fn set_behind(&mut self, is_behind: bool) {
        self.native.iter_mut().for_each(|(_, native)| native.set_behind(is_behind));
    }
}

/// Does `work` on each output, and drops those that fail.
fn each<T>(outputs: &mut Vec<Named<T>>, first: &mut Option<Error>, mut work: impl FnMut(&mut T) -> io::Result<()>) {
    outputs.retain_mut(|(name, output)| work(output).map_err(|error| report(first, name.as_deref(), error)).is_ok());
}

fn report(first: &mut Option<Error>, name: Option<&str>, cause: impl Display) {
    let error = failure(name.unwrap_or("the builder's output"), cause);
    warn(&error);
    first.get_or_insert(error);
}
