//! Opening the outputs. The writer thread does it, so that their descriptors are in its table.
//!
//! All are checked and locked before any is emptied, so that a start which fails changes nothing.

use std::io;
use std::path::PathBuf;

use aftertrace_core::store::Stem;
use aftertrace_formats::{Destination, Format, Output};

use super::output_lock::OutputLock;
use super::output_paths::{is_same_place, is_special, with_pid, with_process};
use super::outputs::{Outputs, Sink, failure};
use super::rotate::{Rotating, Rotation};
use super::sentinel::Sentinel;
use crate::recorder::background::Table;
use crate::recorder::error::Error;

/// The outputs that a recording is to have.
pub(crate) struct OutputPlan {
    /// Those that the program has opened itself.
    pub(crate) given: Vec<Sink>,
    /// Those that the settings name.
    pub(crate) named: Vec<Output>,
    pub(crate) stem: Stem,
    pub(crate) rotation: Option<Rotation>,
    /// If one cannot be opened, none is.
    pub(crate) is_strict: bool,
}

/// An output whose path is fixed, and which has not been written yet.
enum Reserved {
    Address(Output),
    /// A named pipe or a device. Opening it can wait for a reader, so that happens after `init`.
    Special(Output),
    Parts(Format, PathBuf, Rotation),
    File(Output, OutputLock),
}

impl OutputPlan {
    /// The table that the writer thread needs.
    pub(super) fn table(&self) -> Table {
        if self.given.is_empty() { Table::Own } else { Table::Shared }
    }

    /// Opens the outputs, and says what went wrong.
    pub(super) fn open(self, table: Table) -> (Outputs, Vec<Error>) {
        let (mut outputs, mut problems) = (Outputs::default(), Vec::new());
        let sentinel = || (table == Table::Shared && !self.named.is_empty()).then(Sentinel::open)?.ok();
        let first_sentinel = sentinel();
        let mut reserved = Vec::new();
        for (index, output) in self.named.iter().enumerate() {
            let name = output.destination.to_string();
            let reservation = match self.named[..index].iter().find(|earlier| self.repeats(earlier, output)) {
                Some(earlier) if earlier.format == output.format => continue,
                Some(earlier) => {
                    Err(io::Error::other(format!("it is already an output, in the {} format", earlier.format)))
                }
                None => self.reserve(output),
            };
            match reservation {
                Ok(output) => reserved.push((name, output)),
                Err(error) => problems.push(failure(&name, error)),
            }
        }
        // Those that replace a file come last.
        reserved.sort_by_key(|(_, output)| matches!(output, Reserved::File(..)));
        for (name, output) in reserved {
            if !self.is_strict || problems.is_empty() {
                problems.extend(create(&name, output, &mut outputs).err().map(|error| failure(&name, error)));
            } else if let Reserved::File(_, lock) = output {
                lock.undo();
            }
        }
        outputs.watch(first_sentinel.into_iter().chain(sentinel()));
        self.given.into_iter().for_each(|sink| outputs.add_given(sink));
        (outputs, problems)
    }

    /// Whether `output` would write where `earlier` does. Several formats may share a device such as `/dev/null`.
    fn repeats(&self, earlier: &Output, output: &Output) -> bool {
        let (Destination::Path(one), Destination::Path(other)) = (&earlier.destination, &output.destination) else {
            return earlier == output;
        };
        let [one, other] = [one, other].map(|path| with_pid(path, self.stem.pid));
        is_same_place(&one, &other) && (earlier.format == output.format || !is_special(&one))
    }

    fn reserve(&self, output: &Output) -> io::Result<Reserved> {
        let Destination::Path(path) = &output.destination else { return Ok(Reserved::Address(output.clone())) };
        // Companion files and later parts are created after the program may have changed its working folder.
        let path = std::path::absolute(with_pid(path, self.stem.pid))?;
        let at = |path| Output { format: output.format, destination: Destination::Path(path) };
        if is_special(&path) {
            return Ok(Reserved::Special(at(path)));
        }
        if let Some(rotation) = self.rotation {
            return Ok(Reserved::Parts(output.format, with_process(&path, &self.stem), rotation));
        }
        let lock = OutputLock::acquire(path, output.format, &self.stem)?;
        let output = at(lock.path.clone());
        output.check()?;
        Ok(Reserved::File(output, lock))
    }
}

fn create(name: &str, output: Reserved, outputs: &mut Outputs) -> io::Result<()> {
    match output {
        Reserved::Address(output) => outputs.add(name, Sink::open(&output)?),
        Reserved::Special(output) => outputs.add_later(name, output),
        Reserved::Parts(format, path, rotation) => {
            outputs.add(name, Sink::Writer(Box::new(Rotating::create(format, path, rotation)?)));
        }
        Reserved::File(output, lock) => match Sink::open(&output) {
            Ok(sink) => {
                outputs.add(name, sink);
                outputs.hold(lock);
            }
            Err(error) => {
                lock.undo();
                return Err(error);
            }
        },
    }
    Ok(())
}
