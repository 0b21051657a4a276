//! `convert`: the same trace in another format.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use aftertrace_core::trace::{Error, Omissions, Printable};
use aftertrace_formats::xray::names_path;
use aftertrace_formats::{Destination, Format, Output};
use anyhow::{Context, Result, bail};

use crate::failure::Failure;
use crate::input::output_guard::refuse_source;
use crate::input::source::Source;
use crate::input::summary::Summary;
use crate::print::json::Object;
use crate::print::{Bytes, Count, Screen};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "convert")]
pub struct Options {
    /// Where to write; the ending picks the format: .aftertrace, .pftrace, .json, .xray, .ctf, .heph, .cacheray, .trace
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The format to write, where the ending does not tell
    #[arg(long, value_name = "FORMAT")]
    pub to: Option<Format>,
}

impl Options {
    fn output(&self) -> Result<Output, Failure> {
        let path = || Destination::Path(self.output.clone());
        let output = match (self.to, self.output.to_str()) {
            (Some(format), text) => Ok(Output { format, destination: text.map_or_else(path, Destination::from) }),
            (None, Some(text)) => text.parse(),
            (None, None) => Format::of_path(&self.output).map(|format| Output { format, destination: path() }),
        };
        output.map_err(|error| Failure::Usage(format!("{error}; or name the format with --to")))
    }
}

/// What a conversion did.
pub struct Converted {
    pub summary: Summary,
    format: Format,
    omissions: Omissions,
    bytes: Option<u64>,
}

pub fn report(source: &Source<'_>, options: &Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let output = options.output()?;
    let converted = convert(source, &output)?;
    let destination = output.destination.to_string();
    if json {
        return Ok(writeln!(out, "{}", converted.json("convert").text("output", &destination))?);
    }
    converted.summary.write_text(out, screen)?;
    let size = converted.bytes.map(|bytes| format!(", {}", Bytes(bytes))).unwrap_or_default();
    writeln!(out, "\nWrote {} ({}{size}).", Printable(&destination), output.format)?;
    converted.write_caveats(screen, out)
}

pub fn convert(source: &Source<'_>, output: &Output) -> Result<Converted> {
    let path = if let Destination::Path(path) = &output.destination { Some(path.as_path()) } else { None };
    if let Some(path) = path {
        if path == Path::new("-") {
            bail!(Failure::Usage("a trace cannot go to standard output; give -o a file".into()));
        }
        refuse_source(source, path, output.format == Format::Ctf)?;
        if matches!(output.format, Format::XRay | Format::XRayV1) {
            refuse_source(source, &names_path(path), false)?;
        }
    }
    // The source is opened first, so that a bad one leaves the destination as it was.
    let pass = source.pass()?;
    let unwritable = || format!("cannot write {}", Printable(&output.destination.to_string()));
    let mut writer = output.create().map_err(Error::Io).with_context(unwritable)?;
    let summary =
        pass.batches(|catalog, batch| writer.write(catalog, batch).map_err(Error::Io).with_context(unwritable))?;
    let omissions = writer.finish(&summary.catalog).map_err(Error::Io).with_context(unwritable)?;
    drop(writer);
    Ok(Converted { summary, format: output.format, omissions, bytes: path.and_then(size) })
}

fn size(path: &Path) -> Option<u64> {
    match fs::read_dir(path) {
        Ok(entries) => Some(entries.flatten().filter_map(|entry| size(&entry.path())).sum()),
        Err(_) => fs::metadata(path).ok().map(|metadata| metadata.len()),
    }
}

/// These viewers hold the whole trace in memory, at several times its size on disk. The limits are rules of thumb.
fn size_warning(format: Format, bytes: u64) -> Option<String> {
    let (limit, viewer) = match format {
        Format::Chrome => (256 << 20, "a trace viewer in a browser"),
        Format::Perfetto => (256 << 20, "Perfetto's UI"),
        Format::XRay | Format::XRayV1 => (512 << 20, "llvm-xray"),
        _ => return None,
    };
    let advice = "Cut it with --last, --since, --until, --thread, --name or --min-duration.";
    (bytes > limit).then(|| format!("At {}, this may be too big for {viewer}. {advice}", Bytes(bytes)))
}

impl Converted {
    fn warning(&self) -> Option<String> {
        size_warning(self.format, self.bytes?)
    }

    /// What the format could not carry, and whether the result is too big.
    pub fn write_caveats(&self, screen: Screen, out: &mut dyn Write) -> Result<()> {
        if !self.omissions.is_empty() {
            writeln!(out, "The {} format could not carry everything:", self.format)?;
        }
        for (what, count) in self.omissions.iter() {
            screen.hanging(out, &format!("  {} ", Count(count)), what)?;
        }
        if let Some(warning) = self.warning() {
            screen.hanging(out, "Warning: ", &warning)?;
        }
        Ok(())
    }

    pub fn json(&self, kind: &str) -> Object {
        let omitted = self.omissions.iter().map(|(what, count)| Object::new().text("what", what).raw("count", count));
        let report = self.summary.report(kind).text("format", self.format.name()).nullable("bytes", self.bytes);
        report.list("omitted", omitted).maybe_text("warning", self.warning().as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_result_that_is_big_for_its_viewer_gets_a_warning() {
        assert!(size_warning(Format::Chrome, 300 << 20).is_some_and(|warning| warning.starts_with("At 300 MiB")));
        assert_eq!(size_warning(Format::Chrome, 200 << 20), None);
        assert_eq!(size_warning(Format::Ctf, 1 << 40), None);
    }
}
