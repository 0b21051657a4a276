//! An XRay trace, then its names file.

use std::io::Cursor;

use aftertrace::formats::xray::{Names, Reader, Writer};

use crate::{Mode, Opened, SEPARATOR, split, traces};

pub fn open(_: Mode, files: &[u8]) -> Opened {
    let (trace, names) = split(files, SEPARATOR);
    Ok(Box::new(Reader::new(Cursor::new(trace.to_vec()))?.with_names(Names::parse(names).unwrap_or_default())))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = traces().enumerate().map(|(number, trace)| {
        let mut file = Vec::new();
        let mut writer = if number % 7 == 1 { Writer::new(&mut file).version_1() } else { Writer::new(&mut file) };
        trace.write(&mut writer);
        let mut names = writer.names(&trace.catalog).expect("the names fit");
        // Without our own section, it is read as an instrumented binary is.
        let ours = split(&names, b".aftertrace.sites").0.len();
        if number % 3 == 0 {
            names[ours] = b'_';
        }
        Mode::AS_IS.input(&[&file, &names])
    });
    seeds.collect()
}
