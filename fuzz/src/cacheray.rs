//! A Cacheray trace, then its types.

use std::io::Cursor;

use aftertrace::formats::cacheray::{Reader, Writer};

use crate::{Mode, Opened, SEPARATOR, split, traces};

pub fn open(_: Mode, files: &[u8]) -> Opened {
    let (trace, types) = split(files, SEPARATOR);
    let reader = Reader::new(Cursor::new(trace.to_vec()));
    Ok(Box::new(if types.is_empty() { reader } else { reader.with_types(&String::from_utf8_lossy(types))? }))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = traces().map(|trace| {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file);
        trace.write(&mut writer);
        let types = writer.types(&trace.catalog);
        Mode::AS_IS.input(&[&file, types.as_bytes()])
    });
    seeds.collect()
}
