//! The traits of readers and writers.

use std::collections::BTreeMap;
use std::io;

use super::batch::Batch;
use super::catalog::Catalog;
use super::error::Error;

/// A source of records. The documentation of `aftertrace::trace` lists what every reader promises.
pub trait Reader {
    /// Replaces the contents of `batch` with the next records. Returns `false`, with `batch` empty, at the end.
    ///
    /// # Errors
    /// When the input cannot be read, or nothing can be made of it.
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error>;

    /// What is known so far besides the records.
    fn catalog(&self) -> &Catalog;
}

/// A destination for records that keep a [`Reader`]'s promises.
pub trait Writer: Send {
    /// Writes or buffers the next records. `catalog` may have grown since the last call.
    ///
    /// # Errors
    /// When the output fails.
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()>;

    /// Writes out the buffered records, so that the output is valid as it stands.
    ///
    /// # Errors
    /// When the output fails.
    fn flush(&mut self, catalog: &Catalog) -> io::Result<()>;

    /// Ends the output, and says what the format could not carry. Nothing is written after this.
    ///
    /// # Errors
    /// When the output fails.
    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions>;
}

/// What a format could not carry, counted by kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Omissions(BTreeMap<&'static str, u64>);

impl Omissions {
    /// Counts more of `what`: a plural that reads well after a number, such as `memory accesses left out`.
    pub fn add(&mut self, what: &'static str, count: u64) {
        if count > 0 {
            let total = self.0.entry(what).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Each kind with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().map(|(&what, &count)| (what, count))
    }

    /// Whether the format carried everything.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Writes all of `reader` to `writer`, and finishes it.
///
/// # Errors
/// When the reader or the writer fails.
pub fn copy(reader: &mut dyn Reader, writer: &mut dyn Writer) -> Result<Omissions, Error> {
    let mut batch = Batch::new();
    while reader.read(&mut batch)? {
        writer.write(reader.catalog(), &batch)?;
    }
    Ok(writer.finish(reader.catalog())?)
}
