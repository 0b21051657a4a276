//! Bytes that our writer did not make.

use aftertrace::trace::{Datum, Kind};

use super::{chunked, export, gzip, read};

fn lines(stream: &[u8]) -> Vec<String> {
    let trace = read(&chunked(stream, 1)).unwrap();
    assert_eq!(trace.catalog.damage(), []);
    assert_eq!(read(&gzip(stream)).unwrap().lines(), trace.lines());
    assert_eq!(read(&export(&trace)).unwrap().lines(), trace.lines());
    trace.lines()
}

#[test]
fn every_type_of_value_is_read() {
    let values: [(&[u8], &str); 16] = [
        (b"\x00", "None"),
        (b"\x0b\x02\x01\x02", "[false, true]"),
        (b"\x03\x85\x01", "-133"),
        (b"\x03\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "-18446744073709551615"),
        (b"\x05\x00\x00\xc0\x3f", "1.5"),
        (b"\x06\x00\x00\x00\x00\x00\x00\x04\xc0", "-2.5"),
        (b"\x07\x02hi", "\"hi\""),
        (b"\x08\x02\xff\x00", r#"b"\xff\x00""#),
        (b"\x09\x07\x02\x01A\x04\x01\x01B\x03\x01\x03\x01", "B"),
        (b"\x0b\x02\x09\x07\x01\x01A\x04\x01\x04\x01\x09\x07\x04\x09", "[A, 9]"),
        (b"\x0a\x00\x02\x01R\x01\x01W\x02\x0b", "R | W | 0x8"),
        (b"\x0c\x03\x01P\x02\x01x\x01y\x04\x01\x0c\x03\x00\x00", "P { x: 1, y: P { x: None, y: None } }"),
        (b"\x0d\x10", "0x10"),
        (b"\x0e\x07\x01a\x04\x01", "\"a\""),
        (b"\x0f\x02\xe9\x01\x80\xf3\x07", "\"é🦀\""),
        (b"\x0f\x02\xbe\xb0\x03\x80\xbb\x03", "\"🦀\""),
    ];
    for (bytes, shown) in values {
        let stream = [b"\x05\x00\x00\x00\x01f\x01\x01v\x01\x00", bytes, b"\x00"].concat();
        assert_eq!(lines(&stream), [format!("enter f(v={shown})")]);
    }
}

#[test]
fn before_version_3_an_enum_is_one_name_and_before_4_a_call_has_no_thread() {
    let stream = b"\x02\x00\x00\x01f\x01\x01v\x01\x00\x09\x05\x02ON\x04\x01\x00\x01\x00\x02\x09\x05\x00";
    assert_eq!(lines(stream), ["enter f(v=ON)", "exit f(return=ON)"]);
    let stream = b"\x03\x00\x00\x01f\x00\x03\x09\x00\x01\x00\x02\x09\x05\x01\x02ON\x04\x01\x04\x01\x00";
    assert_eq!(lines(stream), ["enter f", "exit f(return=ON)"]);
    assert_eq!(read(&gzip(stream)).unwrap().catalog.threads().next().unwrap().1.number, 9);
}

#[test]
fn properties_backtraces_and_the_fake_flag_are_read() {
    let stream = b"\x06\x06\x0cprocess.name\x04demo\x00\
        \x00\x00\x00\x01f\x00\x04\x02\x09\x01\x03lib\x02\x04main\x03\x03a.c\x04\x07\x05\x10\x00\x09\x05\x01\x00";
    let frame = "lib: main+0x10: a.c:7";
    assert_eq!(lines(stream), [format!("enter f(backtrace=[{frame}, {frame}], fake=true)")]);
    assert_eq!(read(&gzip(stream)).unwrap().catalog.process.program, "demo");
}

#[test]
fn a_leave_closes_its_own_call_and_a_stray_one_is_skipped() {
    let stream = b"\x05\x00\x00\x00\x01f\x00\x00\x00\x00\x00\x00\x01\x09\x02\x04\x01\x00\x01\x00\x00";
    let trace = read(&gzip(stream)).unwrap();
    let records: Vec<_> = trace.records.iter().map(|record| (record.time.0, record.kind)).collect();
    assert!(matches!(
        records[..],
        [(1, Kind::Enter { .. }), (2, Kind::Enter { .. }), (3, Kind::Exit { above: 1, .. })]
    ));
}

#[test]
fn huge_values_are_cut_and_marked() {
    let blob = [&b"\x08\x80\x80\x80\x01"[..], &vec![7; 2 << 20]].concat();
    let stream =
        [&b"\x05\x00\x00\x00\x01f\x01\x01v\x01\x00\x0b\x06"[..], &blob.repeat(6), b"\x00\x01\x00\x00"].concat();
    let trace = read(&chunked(&stream, 1 << 20)).unwrap();
    let Some(Datum::Array(items)) = trace.records.iter().next().unwrap().fields.get(0) else { panic!("no array") };
    assert!(
        items.iter().all(|(_, item)| matches!(item, Datum::Bytes(kept) if kept.cut && kept.bytes.len() == 1 << 20))
    );
    assert_eq!((items.iter().count(), items.is_cut(), trace.records.len()), (4, true, 2));
}
