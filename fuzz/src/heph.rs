//! A Heph trace.

use std::io::Cursor;

use aftertrace::formats::heph::{Reader, Writer};

use crate::{Mode, Opened, traces};

pub fn open(_: Mode, file: &[u8]) -> Opened {
    Ok(Box::new(Reader::new(Cursor::new(file.to_vec()))?))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = traces().map(|trace| {
        let mut file = Vec::new();
        trace.write(&mut Writer::new(&mut file));
        Mode::AS_IS.input(&[&file])
    });
    seeds.collect()
}
