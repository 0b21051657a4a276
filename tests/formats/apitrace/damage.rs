//! Files that are cut, changed or hostile.

use aftertrace::trace::{Error, Kind, LossCause};

use super::{carried, chunked, export, gzip, read};
use crate::perfetto::scenes;

/// The start of an argument's value.
const CALL: &[u8] = b"\x05\x00\x00\x00\x01f\x01\x01v\x01\x00";
const HUGE: &[u8] = b"\x80\x80\x80\x80\x80\x01";

fn problem(file: &[u8]) -> String {
    match read(file).map(|trace| trace.lines()) {
        Err(Error::Invalid { format: "apitrace", problem, .. }) => problem,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_file_cut_anywhere_gives_the_records_before_the_cut() {
    let trace = scenes::crash();
    let (file, whole) = (export(&trace), carried(&trace));
    let mut most = 0;
    for length in 0..file.len() {
        let Ok(back) = read(&file[..length]) else {
            assert_eq!(most, 0, "{length} bytes give nothing, though fewer did");
            continue;
        };
        assert!(back.records.len() >= most && back.catalog.damage_count() > 0, "{length}");
        most = back.records.len();
        assert_eq!(carried(&back), whole[..most]);
    }
    assert_eq!(most, whole.len());
}

#[test]
fn a_cut_gzip_stream_gives_the_records_before_the_cut() {
    let calls = (0..100).flat_map(|call| [1, call, 0, 0, 0, 0, 1, 0, 4, call + 1, 0]);
    let file = gzip(&[CALL, b"\x04\x00\x00"].concat().into_iter().chain(calls).collect::<Vec<_>>());
    let (whole, back) = (read(&file).unwrap().lines(), read(&file[..file.len() * 3 / 4]).unwrap());
    assert_eq!(back.catalog.damage()[0].problem, "the gzip stream is cut");
    assert!(back.records.len() > 50 && whole.starts_with(&back.lines()));
}

#[test]
fn a_changed_byte_spares_the_records_before_it() {
    let trace = scenes::crash();
    let (file, whole) = (export(&trace), trace.lines());
    for (at, flip) in (6..file.len()).flat_map(|at| [(at, 0x01), (at, 0xff)]) {
        let mut changed = file.clone();
        changed[at] ^= flip;
        let before = read(&file[..at]).map_or(0, |back| back.records.len());
        // Only the lines are compared, since a later changed byte can rename a thread.
        let after = read(&changed).map(|back| back.lines());
        assert!(after.as_deref().unwrap_or(&[]).starts_with(&whole[..before]), "{at}: {after:?}");
    }
}

#[test]
fn reading_goes_on_after_a_damaged_chunk() {
    let trace = scenes::long(20_000);
    let mut file = export(&trace);
    let next = |at: usize| at + 4 + u32::from_le_bytes(file[at..at + 4].try_into().unwrap()) as usize;
    let third = next(next(2));
    file[third + 1000..third + 1010].fill(0xff);
    let back = read(&file).unwrap();
    assert_eq!(back.catalog.damage()[0].offset, third as u64);
    let lost = back.records.iter().position(|record| record.kind == Kind::Lost { count: 0, cause: LossCause::Damaged });
    let (whole, kept, lost) = (carried(&trace), carried(&back), lost.unwrap());
    assert!(kept.len() > whole.len() - 7_000, "{}", kept.len());
    assert!(whole.starts_with(&kept[..lost - 10]) && whole.ends_with(&kept[lost + 1..]));
}

#[test]
fn other_files_are_refused() {
    assert!(problem(b"").contains("neither snappy nor gzip"));
    assert!(problem(b"\x06\x06\x00").contains("neither snappy nor gzip"));
    assert_eq!(problem(&gzip(b"\x07")), "its version is 7, and the last known is 6");
}

#[test]
fn hostile_lengths_are_refused() {
    for start in [&b"\x07"[..], b"\x08", b"\x0b", b"\x0f", b"\x09\x00", b"\x0a\x00", b"\x0c\x00", b"\x00\x04"] {
        assert!(problem(&gzip(&[CALL, start, HUGE].concat())).starts_with("a length of 34359738368 is over the limit"));
    }
    assert_eq!(problem(&gzip(&[CALL, b"\x0b\x80\x80\x80\x80\x04"].concat())), "the file is cut");
    assert_eq!(problem(&gzip(&[CALL, b"\x04", &[0xff; 11]].concat())), "a number has more than 64 bits");
    assert!(problem(b"at\xff\xff\xff\xff").starts_with("a chunk of 4294967295 bytes"));
    assert!(problem(b"at\x05\x00\x00\x00\xff\xff\xff\xff\x0f").starts_with("a chunk inflates to 4294967295 bytes"));
}

#[test]
fn hostile_nesting_is_refused() {
    for level in [&b"\x0b\x01"[..], b"\x0e"] {
        assert_eq!(
            problem(&chunked(&[CALL, &level.repeat(100_000)].concat(), 1 << 20)),
            "values nest more than 64 deep"
        );
    }
}

#[test]
fn endless_inflation_is_refused() {
    let file = [gzip(&[CALL, b"\x08\x80\x80\x80\x80\x04"].concat()), gzip(&vec![0; 1 << 20]).repeat(1000)].concat();
    assert_eq!(problem(&file), "the gzip stream inflates more than 500 times");
}
