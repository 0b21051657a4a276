//! Writing what was read in another format, and reading that back.

use std::io::{self, Cursor};

use aftertrace::formats::{Format, apitrace, cacheray, chrome, ctf, heph, native, perfetto, xray};
use aftertrace::trace::{Batch, Error, Reader, Writer, copy};

use crate::promises::Checked;

pub(crate) const FORMATS: &[Format] = Format::ALL;

pub(crate) fn check(reader: Box<dyn Reader>, choice: usize) {
    let (format, mut reader, mut bytes) = (FORMATS[choice % FORMATS.len()], Checked::new(reader), Vec::new());
    let folder = (format == Format::Ctf).then(crate::folder);
    let path = || folder.as_ref().expect("CTF has a folder").path();
    let mut writer: Box<dyn Writer> = match format {
        Format::Native => Box::new(native::Writer::new(&mut bytes)),
        Format::XRay => Box::new(xray::Writer::new(&mut bytes)),
        Format::XRayV1 => Box::new(xray::Writer::new(&mut bytes).version_1()),
        Format::Heph => Box::new(heph::Writer::new(&mut bytes)),
        Format::HephPlain => Box::new(heph::Writer::new(&mut bytes).plain()),
        Format::Cacheray => Box::new(cacheray::Writer::new(&mut bytes)),
        Format::Ctf => Box::new(ctf::Writer::create(path()).expect("the folder is empty")),
        Format::Apitrace => Box::new(apitrace::Writer::new(&mut bytes)),
        Format::Perfetto => Box::new(perfetto::Writer::new(io::sink())),
        Format::Chrome => Box::new(chrome::Writer::new(io::sink())),
        _ => panic!("{format} is not fuzzed"),
    };
    if let Err(error) = copy(&mut reader, &mut *writer) {
        return assert!(!error.to_string().is_empty());
    }
    drop(writer);
    let bytes = Cursor::new(bytes);
    let outcome = match format {
        Format::Native => native::Reader::new(bytes).and_then(read_back),
        Format::XRay | Format::XRayV1 => xray::Reader::new(bytes).and_then(read_back),
        Format::Heph | Format::HephPlain => heph::Reader::new(bytes).and_then(read_back),
        Format::Cacheray => read_back(cacheray::Reader::new(bytes)),
        Format::Ctf => ctf::Reader::open(path()).and_then(read_back),
        Format::Apitrace => apitrace::Reader::new(bytes).and_then(read_back),
        _ => return,
    };
    // A native copy of a trace with a missing site lacks that site too, and reports it as damage.
    let is_inherited = format == Format::Native && reader.catalog().damage_count() > 0;
    match outcome {
        Ok(damage) => assert!(damage.is_empty() || is_inherited, "our own {format} has damage: {damage:?}"),
        Err(error) => panic!("our own {format} cannot be read: {error}"),
    }
}

/// Reads to the end, and gives the damage.
fn read_back(reader: impl Reader + 'static) -> Result<Vec<String>, Error> {
    let (mut reader, mut batch) = (Checked::new(Box::new(reader)), Batch::new());
    while reader.read(&mut batch)? {}
    Ok(reader.catalog().damage().iter().map(|damage| damage.problem.clone()).collect())
}
